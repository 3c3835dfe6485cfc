// Our model as other programs know it: a stock GPT-2 or GPT-NeoX. Import and both exports go by these tables.
#pragma once
#include "model_file.h"

typedef enum { AS_GPT2, AS_NEOX, AS_GGUF, NAMINGS } Naming;
typedef const char *const Names[NAMINGS];
static Names ACTIVATION_KEY = {"activation_function", "hidden_act"};
static const char EXPORT_MARK[] = "exported by train.c"; // in the metadata of what we export

static Naming stock_family(void) { return POS == LEARNED || POS == SINUSOIDAL ? AS_GPT2 : AS_NEOX; }

// ---- Tensors --------------------------------------------------------------------------------------------------------

typedef struct {
    Naming naming;
    NamedTensor *items;
    long count;
} StockTensors;

static void list_tensor(StockTensors *list, const char *name, Matrix m, long height, long width) {
    if (m.rows != MAX(height, 1) || m.columns != width)
        fail("model.h was edited: its %s is [%ld, %ld], unlike a stock model's", name, m.rows, m.columns);
    list->items[list->count++] = (NamedTensor){name, m, .is_vector = !height};
}

// A linear's [outputs, inputs] and its bias, or with 0 outputs a norm's gain and bias.
static void list_pair(StockTensors *list, const char *owner, Names names, Linear w, long outputs, long inputs) {
    list_tensor(list, format("%s%s.weight", owner, names[list->naming]), w.weight.value, outputs, inputs);
    list_tensor(list, format("%s%s.bias", owner, names[list->naming]), w.bias.value, 0, outputs ? outputs : inputs);
}

// In GGUF, a multiple of 256 rows: llama.cpp rounds its context up to one, and aborts past the table's end.
static long stock_context(Shape s, Naming naming) {
    return naming == AS_GGUF && stock_family() == AS_GPT2 ? round_up(s.context, 256) : s.context;
}

static Matrix position_table(const Model *m, long height) {
    Shape s = m->shape;
    Matrix ours = POS == LEARNED ? m->positions.value : new_waves(s.context, s.width, 10000);
    for (long i = 0; POS == SINUSOIDAL && i < s.context * s.width; i++) ours.data[i] *= SINUSOID_AMPLITUDE;
    if (height == s.context || ours.rows != s.context) return ours;
    Matrix longer = new_matrix(height, ours.columns);
    return copy(rows(longer, 0, s.context), ours), longer;
}

static bool lies_in(Matrix part, Matrix whole) {
    long offset = ((intptr_t)part.data - (intptr_t)whole.data) / (long)sizeof(real);
    return offset >= 0 && offset / whole.row_step + part.rows <= whole.rows &&
           offset % whole.row_step + part.columns <= whole.columns;
}

// Views of the model's own memory, but for what it lacks: the parallel block's second bias, and a table of sinusoids.
static StockTensors stock_tensors(const Model *m, Naming naming) {
    Shape s = m->shape;
    long width = s.width, qkv = 3 * width, context = stock_context(s, naming);
    StockTensors list = {naming, allocate(12 * s.layers + 5, sizeof(NamedTensor)), 0};
    const char *top = (Names){"transformer.", "gpt_neox.", ""}[naming];
    Names tokens = {"transformer.wte.weight", "gpt_neox.embed_in.weight", "token_embd.weight"};
    Names positions = {"transformer.wpe.weight", NULL, "position_embd.weight"};
    Names head = {"lm_head.weight", "embed_out.weight", "output.weight"};
    list_tensor(&list, tokens[naming], m->tokens.value, s.vocab, width);
    for (long l = 0; l < s.layers; l++) {
        Layer w = m->layers[l];
        if (BLOCK == PARALLEL) w.ffn_norm = w.norm, w.down.bias.value = new_matrix(1, width);
        const char *layer = format("%s%s.%ld.", top, (Names){"h", "layers", "blk"}[naming], l);
        Linear norm = {w.norm.gain, w.norm.bias}, ffn_norm = {w.ffn_norm.gain, w.ffn_norm.bias};
        list_pair(&list, layer, (Names){"ln_1", "input_layernorm", "attn_norm"}, norm, 0, width);
        list_pair(&list, layer, (Names){"attn.c_attn", "attention.query_key_value", "attn_qkv"}, w.qkv, qkv, width);
        list_pair(&list, layer, (Names){"attn.c_proj", "attention.dense", "attn_output"}, w.out, width, width);
        list_pair(&list, layer, (Names){"ln_2", "post_attention_layernorm", "ffn_norm"}, ffn_norm, 0, width);
        list_pair(&list, layer, (Names){"mlp.c_fc", "mlp.dense_h_to_4h", "ffn_up"}, w.up, s.ffn, width);
        list_pair(&list, layer, (Names){"mlp.c_proj", "mlp.dense_4h_to_h", "ffn_down"}, w.down, width, s.ffn);
    }
    long blocks_end = list.count;
    Linear final_norm = {m->final_norm.gain, m->final_norm.bias};
    list_pair(&list, top, (Names){"ln_f", "final_layer_norm", "output_norm"}, final_norm, 0, width);
    if (s.untied_head || (naming == AS_GGUF && stock_family() == AS_NEOX)) // llama.cpp cannot tie a GPT-NeoX's
        list_tensor(&list, head[naming], m->head.value, s.vocab, width);
    if (stock_family() == AS_GPT2) list_tensor(&list, positions[naming], position_table(m, context), context, width);

    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) {
        bool listed = t->value.data == m->positions.value.data && POS == LEARNED;
        for (long i = 0; i < list.count && !listed; i++) listed = lies_in(t->value, list.items[i].values);
        if (!listed) fail("model.h was edited: no stock model has its tensor %s", t->name);
    }
    for (NamedTensor *t = list.items + 1; naming == AS_GPT2 && t < list.items + blocks_end; t++)
        if (!t->is_vector) t->values = transposed(t->values); // GPT-2's blocks store [inputs, outputs]
    return list;
}

// Reorders the rows of QKV from [outer][inner][head size] to [inner][outer][head size]. Ours, like GPT-2's and GGUF's,
// are [3][heads]; those of a Hugging Face GPT-NeoX are [heads][3], which no view can express.
static void regroup_qkv(const Model *m, long outer, long inner) {
    long size = m->shape.width / m->shape.heads;
    Matrix spare = new_matrix(3 * m->shape.width, m->shape.width);
    for (long i = 0; i < 2 * m->shape.layers; i++) {
        Linear qkv = m->layers[i / 2].qkv;
        Matrix now = i % 2 ? transposed(qkv.bias.value) : qkv.weight.value, before = columns(spare, 0, now.columns);
        copy(before, now);
        for (long g = 0; g < outer * inner; g++)
            copy(rows(now, (g % inner * outer + g / inner) * size, size), rows(before, g * size, size));
    }
}

// ---- Is this build's model a stock one? -----------------------------------------------------------------------------

// Every tensor is drawn large, so that a change to any step moves the loss.
static Model probe_model(Shape s) {
    Model m = new_model(s, false);
    for (Tensor *t = m.tensors; t < m.tensors + m.tensor_count; t++) {
        double spread = t->role == READS_STREAM || t->role == WRITES_STREAM ? 1.5 / sqrt((double)s.width) : 0.3;
        for (long i = 0, width = t->value.columns; i < t->value.rows * width; i++)
            *at(t->value, i / width, i % width) =
                (real)((t->role == GAIN) + spread * random_bell(subkey(key_for(1, t->name), i)));
    }
    return m;
}

#define STOCK_PROBE                                                                                                    \
    complete_shape((Shape){.layers = 2, .heads = 2, .width = 16, .ffn = 48, .context = 16, .vocab = 257})

// The probe loss that transformers gets from probe_model(STOCK_PROBE); 0 for a variant that it does not have.
static double stock_loss(void) {
    if (MIXER != ATTENTION) return 0;
    if (BLOCK == PARALLEL) return POS == ROTARY ? 6.165866 : POS == NONE ? 5.889509 : 0;
    if (BLOCK == NEOX) return POS == ROTARY ? 6.127971 : POS == NONE ? 5.898158 : 0;
    if (BLOCK != SEQUENTIAL) return 0;
    if (stock_family() == AS_GPT2) return POS == LEARNED ? 6.703474 : 6.693218;
    return POS == ROTARY ? 6.642470 : POS == NONE ? 6.456874 : 0;
}

// Refuses to `act` on `path` unless this build computes what GPT-2 or GPT-NeoX does.
static void require_stock_model(const char *act, const char *path) {
    const char *cannot = format("cannot %s %s: neither GPT-2 nor GPT-NeoX", act, path);
    for (const Switch *s = switches; s < switches + switch_count; s++)
        if (*s->value && !is_one_of(s->name, "BLOCK|POS|MIXER"))
            fail("%s has %s=%s", cannot, s->name, switch_value_name(s, *s->value));
    const char *hint = MIXER == ATTENTION && stock_family() == AS_GPT2 ? "; this POS needs BLOCK=sequential" : "";
    if (!stock_loss()) fail("%s has %s%s", cannot, describe_switches(), hint);
    Model probe = probe_model(STOCK_PROBE);
    stock_tensors(&probe, stock_family());
    if (!(fabs(probe_loss(&probe) - stock_loss()) <= 1e-5))
        fail("cannot %s %s: model.h was edited, and no longer computes a stock GPT-2 or GPT-NeoX", act, path);
}
