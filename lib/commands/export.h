// train export MODEL --hf FOLDER --gguf FILE --small FOLDER
#pragma once
#include "../models/export.h"
#include "../models/import.h"
#include "../run/state.h"

// Refuses, before any work, a place that cannot be written or that holds something other than an earlier export.
static void check_export_folder(const char *flag, const char *folder, const char *source, const char *mark) {
    if (lies_under(source, folder)) fail("%s %s is or holds the model itself", flag, folder);
    require_writable(folder);
    if (holds_something(folder) && !opens_with(in_folder(folder, MODEL_FILE), "", mark))
        fail("%s %s is not empty, and not an earlier export of this kind; choose another folder", flag, folder);
}

static void check_gguf_file(const char *path) {
    require_writable(folder_of(path));
    require_replaceable(path, "GGUF", EXPORT_MARK, "not an earlier export");
}

static void export_to_other_programs(const LanguageModel *lm, const char *source, const Options *o) {
    const Family *family = family_for(lm->model.shape);
    const char *like = has_switches("") ? "palm" : has_switches("BLOCK=sequential") ? "llama" : NULL;
    if (!family)
        fail("cannot export %s: %s. Send it as it is with --small FOLDER%s", source, why_no_family(lm->model.shape),
             like ? format(", or train with --like %s", like) : "");
    require_unedited_mathematics(family, "export", source);
    const char *obstacle = o->gguf ? gguf_obstacle(lm, family) : NULL;
    if (obstacle) fail("cannot export %s as GGUF: llama.cpp %s", source, obstacle);

    if (o->hf) {
        export_huggingface(lm, family, o->hf, o->half);
        printf("wrote %s, for transformers\n", o->hf);
    }
    if (o->gguf) {
        check_gguf_file(o->gguf); // again, since --hf may have taken the name
        export_gguf(lm, family, o->gguf, o->half);
        printf("wrote %s, for llama.cpp\n", o->gguf);
    }
}

// An export names the folder that it came from by a checksum, and an export of an export names the same one. Only an
// export of that folder may replace it, since it may be the only copy of its model.
static void export_to_send(const LanguageModel *lm, const char *source, const char *folder) {
    CLOSING TensorFile file = open_tensors(in_folder(source, MODEL_FILE));
    const char *mark = format("%s from ", SMALL_MARK), *origin = json_string(file.metadata, "origin", "");
    const char *path = realpath(source, NULL), *earlier = in_folder(folder, MODEL_FILE);
    if (!starts_with(origin, mark)) origin = format("%s%s", mark, hexadecimal(key_for(0, path ? path : source)));
    check_export_folder("--small", folder, source, SMALL_MARK); // again, since another export may have taken the name
    if (opens_with(earlier, "", mark) && !opens_with(earlier, "", origin))
        fail("--small %s holds the export of another model; choose another folder", folder);

    Past past = read_past(source);
    export_small(lm, origin, describe_run(&(Bytes){0}, &past.options, &past.state, IN_MODEL), folder);
    printf("wrote %s, for train.c\n", folder);
}

static void export_command(const Options *o) {
    const char *source = o->arguments[0];
    if (!o->hf && !o->gguf && (o->half || !o->small))
        fail_usage("%s needs --hf FOLDER, --gguf FILE or %s", o->half ? "--half" : "export",
                   o->half ? "both" : "--small FOLDER");
    if (o->gguf && (same(o->hf, o->gguf) || o->gguf[strlen(o->gguf) - 1] == '/'))
        fail_usage("--gguf needs the name of a file, and %s names a folder", o->gguf);
    if (o->hf) check_export_folder("--hf", o->hf, source, EXPORT_MARK);
    if (o->small) check_export_folder("--small", o->small, source, SMALL_MARK);
    if (o->gguf) check_gguf_file(o->gguf);

    LanguageModel lm = open_model(source, false);
    if (o->hf || o->gguf) export_to_other_programs(&lm, source, o);
    if (o->small) export_to_send(&lm, source, o->small);
}
