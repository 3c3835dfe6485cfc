// Opens a MODEL: a run folder, or a Hugging Face folder.
#pragma once
#include "../model_file.h"

static LanguageModel open_model(const char *folder, bool training) {
    TensorFile file = open_saved(folder, MODEL_FILE);
    LanguageModel lm = read_saved_model(&file, folder, training);
    close_tensors(&file);
    return lm;
}
