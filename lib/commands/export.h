// train export MODEL --hf FOLDER --gguf FILE
#pragma once
#include "../models/export.h"
#include "../models/import.h"

static void export_command(const Options *o) {
    const char *source = o->arguments[0];
    if (!o->hf && !o->gguf) fail_usage("export needs --hf FOLDER, --gguf FILE or both");
    if (o->gguf && (same(o->hf, o->gguf) || o->gguf[strlen(o->gguf) - 1] == '/'))
        fail_usage("--gguf needs the name of a file, and %s names a folder", o->gguf);
    if (o->hf && lies_under(source, o->hf)) fail("--hf %s is or holds the model itself", o->hf);
    if (o->hf) require_writable(o->hf);
    if (o->hf && holds_something(o->hf) && !opens_with(in_folder(o->hf, MODEL_FILE), "", EXPORT_MARK))
        fail("--hf %s is not empty, and not an earlier export; choose another folder", o->hf);
    if (o->gguf) require_writable(folder_of(o->gguf));
    if (o->gguf) require_replaceable(o->gguf, "GGUF", EXPORT_MARK, "not an earlier export");

    LanguageModel lm = open_model(source, false);
    const Family *family = family_for(lm.model.shape, source);
    require_stock_mathematics(family, "export", source);
    const char *obstacle = o->gguf ? gguf_obstacle(&lm, family) : NULL;
    if (obstacle) fail("cannot export %s as GGUF: llama.cpp %s", source, obstacle);
    if (o->hf) export_huggingface(&lm, family, o->hf);
    if (o->hf) printf("wrote %s, for transformers\n", o->hf);

    if (!o->gguf) return;
    require_replaceable(o->gguf, "GGUF", EXPORT_MARK, "not an earlier export"); // --hf may have taken the name
    make_folders(folder_of(o->gguf));
    export_gguf(&lm, family, o->gguf);
    printf("wrote %s, for llama.cpp\n", o->gguf);
}
