// The families of models that other programs know, each as one table. Import and both exports go by these.
#pragma once
#include "../base/settings.h"

// What a file calls each part, less ".weight" and ".bias"; NULL for a part that the family lacks.
typedef struct {
    const char *top, *layer; // what comes before all but the head, and before a layer's number
    const char *tokens, *positions, *norm, *qkv, *out, *ffn_norm, *up, *down, *final_norm, *head;
    bool transposed;  // the blocks' matrices are [inputs, outputs]
    bool qkv_by_head; // the rows are [head][Q, K, V], where ours are [Q, K, V][head]
} Layout;

typedef struct {
    const char *name;
    const char *type, *architecture, *gguf; // its names in config.json, and in llama.cpp
    struct Build {
        const char *switches;
        double loss;  // that transformers gets from probe_model()
    } builds[7];      // the switches that it can express; a folder needs the first, unless its config says otherwise
    const char *keys; // in config.json, for fields of Shape
    const char *defaults; // where config.json is silent
    const char *also;     // other fields that it can express; the rest must be at our defaults
    const char *activation_key, *more_config;
    Layout layout;
} Family;

// clang-format off
static const Family GPT2 = {
    "GPT-2", "gpt2", "GPT2LMHeadModel", "gpt2",
    {{"BLOCK=sequential POS=learned", 6.703474}, {"BLOCK=sequential POS=sinusoidal", 6.693218}},
    .keys = "layers=n_layer heads=n_head width=n_embd ffn=n_inner context=n_positions vocab=vocab_size "
            "norm_epsilon=layer_norm_epsilon",
    .defaults = "norm_epsilon=1e-5 head=tied exact_gelu=0",
    .also = "head|exact_gelu",
    .activation_key = "activation_function",
    .more_config = "  \"resid_pdrop\": 0.0, \"embd_pdrop\": 0.0, \"attn_pdrop\": 0.0,\n",
    .layout = {"transformer.", "h", .tokens = "wte", .positions = "wpe", .norm = "ln_1", .qkv = "attn.c_attn",
               .out = "attn.c_proj", .ffn_norm = "ln_2", .up = "mlp.c_fc", .down = "mlp.c_proj", .final_norm = "ln_f",
               .head = "lm_head", .transposed = true}};

static const Family GPT_NEOX = {
    "GPT-NeoX", "gpt_neox", "GPTNeoXForCausalLM", "gptneox",
    {{"BLOCK=neox POS=rotary", 6.127971},       {"BLOCK=neox POS=none", 5.898158},
     {"BLOCK=parallel POS=rotary", 6.165866},   {"BLOCK=parallel POS=none", 5.889509},
     {"BLOCK=sequential POS=rotary", 6.642470}, {"BLOCK=sequential POS=none", 6.456874}},
    .keys = "layers=num_hidden_layers heads=num_attention_heads width=hidden_size ffn=intermediate_size "
            "context=max_position_embeddings vocab=vocab_size norm_epsilon=layer_norm_eps rotary_base=rotary_emb_base",
    .defaults = "norm_epsilon=1e-5 rotary_base=10000 head=untied exact_gelu=1",
    .also = "head|exact_gelu|rotated",
    .activation_key = "hidden_act",
    .layout = {"gpt_neox.", "layers", .tokens = "embed_in", .norm = "input_layernorm",
               .qkv = "attention.query_key_value", .out = "attention.dense", .ffn_norm = "post_attention_layernorm",
               .up = "mlp.dense_h_to_4h", .down = "mlp.dense_4h_to_h", .final_norm = "final_layer_norm",
               .head = "embed_out", .qkv_by_head = true}};

static const Family *const families[] = {&GPT2, &GPT_NEOX, NULL};

// GGUF has one set of names for the parts of all families.
static const Layout GGUF_LAYOUT = {
    "", "blk", .tokens = "token_embd", .positions = "position_embd", .norm = "attn_norm", .qkv = "attn_qkv",
    .out = "attn_output", .ffn_norm = "ffn_norm", .up = "ffn_up", .down = "ffn_down", .final_norm = "output_norm",
    .head = "output"};
static const char GGUF_KEYS[] = "layers=block_count heads=attention.head_count width=embedding_length "
    "ffn=feed_forward_length context=context_length vocab=vocab_size norm_epsilon=attention.layer_norm_epsilon";

// Exports use the first name.
static const struct Activation {
    const char *names, *settings;
} activations[] = {
    {"gelu_new|gelu_fast|gelu_pytorch_tanh", "exact_gelu=0"},
    {"gelu", "exact_gelu=1"},
};
// clang-format on

static const char EXPORT_MARK[] = "exported by train.c"; // in the metadata of what we export
