// train export MODEL --hf FOLDER --gguf FILE
#pragma once
#include "../models/export.h"
#include "../models/import.h"

// Refuses, before any work, a place that cannot be written or that holds something other than an earlier export.
static void check_export_folder(const char *flag, const char *folder, const char *source) {
    if (lies_under(source, folder)) fail("%s %s is or holds the model itself", flag, folder);
    require_writable(folder);
    if (holds_something(folder) && !opens_with(in_folder(folder, MODEL_FILE), "", EXPORT_MARK))
        fail("%s %s is not empty, and not an earlier export; choose another folder", flag, folder);
}

static void check_gguf_file(const char *path) {
    require_writable(folder_of(path));
    require_replaceable(path, "GGUF", EXPORT_MARK, "not an earlier export");
}

static void export_command(const Options *o) {
    const char *source = o->arguments[0];
    if (!o->hf && !o->gguf) fail_usage("export needs --hf FOLDER, --gguf FILE or both");
    if (o->gguf && (same(o->hf, o->gguf) || o->gguf[strlen(o->gguf) - 1] == '/'))
        fail_usage("--gguf needs the name of a file, and %s names a folder", o->gguf);
    if (o->hf) check_export_folder("--hf", o->hf, source);
    if (o->gguf) check_gguf_file(o->gguf);

    LanguageModel lm = open_model(source, false);
    const Family *family = family_for(lm.model.shape, source);
    require_unedited_mathematics(family, "export", source);
    const char *obstacle = o->gguf ? gguf_obstacle(&lm, family) : NULL;
    if (obstacle) fail("cannot export %s as GGUF: llama.cpp %s", source, obstacle);

    if (o->hf) {
        export_huggingface(&lm, family, o->hf);
        printf("wrote %s, for transformers\n", o->hf);
    }
    if (o->gguf) {
        check_gguf_file(o->gguf); // again, since --hf may have taken the name
        make_folders(folder_of(o->gguf));
        export_gguf(&lm, family, o->gguf);
        printf("wrote %s, for llama.cpp\n", o->gguf);
    }
}
