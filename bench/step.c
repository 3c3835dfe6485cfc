// step bench [OPTIONS]: our side of training.py. For each line of input, a number of seconds, it takes the steps of
// `train bench` for that long and prints one line of JSON. With ANSWERS in the environment, a third of the tokens
// count.
#define main train_main
#include "../train.c"
#undef main

int main(int count, char **words) {
    Options options = begin_program(count, words);
    Learner run = start_bench(with_preset(options), &TRAINER);
    if (getenv("ANSWERS")) {
        run.text.counts = allocate(run.text.count, sizeof(bool));
        for (long i = 0; i < run.text.count; i++) run.text.counts[i] = i % 36 >= 24;
        PUSH(run.text.windows, run.text.window_count, (Window){0, options.context});
    }
    double flops = (double)step_tokens(&run.options) * run.flops_per_token;
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        double median = time_steps(&run, 1, MANY, strtod(line, NULL)).median;
        printf("{\"step_ms\": %g, \"gflops\": %g, \"peak_mb\": %g}\n", 1e3 * median, flops / median / 1e9,
               peak_megabytes());
    }
    return 0;
}
