// logits MODEL ID...: the logits after each id as generation gets them, past the context too, as raw floats.
#include "../../lib/models/generator.h"
#include "../../lib/models/import.h"

int main(int count, char **words) {
    if (count < 3) fail_usage("see the top of %s", __FILE__);
    LanguageModel lm = open_model(words[1], false);
    Generator generator = new_generator(&lm.model, 1, count);
    SCOPED int *text = allocate(count, sizeof(int));
    for (int t = 0; t < count - 2; t++) {
        text[t] = atoi(words[t + 2]);
        fwrite(next_logits(&generator, text, t + 1, 1).data, sizeof(real), lm.model.shape.vocab, stdout);
    }
    return 0;
}
