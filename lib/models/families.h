// The families of models that other programs know, each as one row of a table. Import and both exports go by these.
#pragma once
#include "all_options.h"

// What a file calls each part, less ".weight" and ".bias"; NULL for a part that the family lacks.
typedef struct {
    const char *top, *layer; // what comes before all but the head, and before a layer's number
    const char *tokens, *positions, *final_norm, *head;
    const char *norm, *qkv, *query, *key, *value, *out, *ffn_norm, *gate, *up, *down;
    bool transposed;     // the blocks' matrices are [inputs, outputs]
    bool qkv_by_head;    // the rows of `qkv` are [head][Q, K, V], where ours are [Q, K, V][head]
    bool adjacent_pairs; // RoPE turns 2i with 2i + 1 in `query` and `key`, where we turn i with i + half
} Layout;

typedef struct {
    const char *name;
    const char *type, *architecture, *gguf; // its names in config.json, and in llama.cpp
    struct Build {
        const char *switches;
        double loss;      // what transformers computes for probe_model() with those switches
    } builds[7];          // the switches that it can express; a folder needs the first, if its config names no other
    const char *has;      // its shape options that differ from our defaults, whatever its config says
    const char *keys;     // fields of Shape, each with its key in config.json
    const char *defaults; // fields of Shape, each with its value where config.json is silent
    const char *activation_key, *more_config;
    Layout layout;

    // What only some families have.
    const char *parallel_key;     // in config.json and in GGUF: whether the block is neox's, rather than sequential
    const char *rotary_share_key; // in config.json: the share of each head that RoPE turns
    double rotary_share;          // its default
    long least_rotated;           // if it takes 0 to mean something else
    double logit_scale;           // the default of a factor on the logits
    const char *gguf_head;        // "tied" or "untied", if llama.cpp runs only that kind
    bool gguf_heads_fill_width;   // llama.cpp needs heads x head size = width
} Family;

// clang-format off
#define GPT2_KEYS "layers=n_layer heads=n_head width=n_embd ffn=n_inner context=n_positions vocab=vocab_size " \
    "norm_epsilon=layer_norm_epsilon "
#define USUAL_KEYS "layers=num_hidden_layers heads=num_attention_heads width=hidden_size " \
    "context=max_position_embeddings vocab=vocab_size "

#define LLAMA_KEYS USUAL_KEYS "ffn=intermediate_size kv_heads=num_key_value_heads head_size=head_dim " \
    "rotary_base=rope_theta "
#define LLAMA_NAMES "model.", "layers", .tokens = "embed_tokens", .norm = "input_layernorm", \
    .query = "self_attn.q_proj", .key = "self_attn.k_proj", .value = "self_attn.v_proj", .out = "self_attn.o_proj", \
    .gate = "mlp.gate_proj", .up = "mlp.up_proj", .down = "mlp.down_proj", .final_norm = "norm", .head = "lm_head"

static const Family families[] = {
    {"GPT-2", "gpt2", "GPT2LMHeadModel", "gpt2",
     {{"BLOCK=sequential POS=learned", 6.703474}, {"BLOCK=sequential POS=sinusoidal", 6.693218}},
     .keys = GPT2_KEYS,
     .defaults = "norm_epsilon=1e-5 head=tied exact_gelu=0",
     .activation_key = "activation_function",
     .more_config = "  \"resid_pdrop\": 0.0, \"embd_pdrop\": 0.0, \"attn_pdrop\": 0.0,\n",
     .layout = {"transformer.", "h", .tokens = "wte", .positions = "wpe", .norm = "ln_1", .qkv = "attn.c_attn",
                .out = "attn.c_proj", .ffn_norm = "ln_2", .up = "mlp.c_fc", .down = "mlp.c_proj", .final_norm = "ln_f",
                .head = "lm_head", .transposed = true}},

    {"GPT-NeoX", "gpt_neox", "GPTNeoXForCausalLM", "gptneox",
     {{"BLOCK=neox POS=rotary", 6.127971},       {"BLOCK=neox POS=none", 5.898158},
      {"BLOCK=parallel POS=rotary", 6.165866},   {"BLOCK=parallel POS=none", 5.889509},
      {"BLOCK=sequential POS=rotary", 6.642470}, {"BLOCK=sequential POS=none", 6.456874}},
     .keys = USUAL_KEYS "ffn=intermediate_size norm_epsilon=layer_norm_eps rotary_base=rotary_emb_base",
     .defaults = "norm_epsilon=1e-5 rotary_base=10000 head=untied exact_gelu=1",
     .activation_key = "hidden_act",
     .parallel_key = "use_parallel_residual", .rotary_share_key = "rotary_pct", .rotary_share = 0.25,
     .gguf_head = "untied",
     .layout = {"gpt_neox.", "layers", .tokens = "embed_in", .norm = "input_layernorm",
                .qkv = "attention.query_key_value", .out = "attention.dense", .ffn_norm = "post_attention_layernorm",
                .up = "mlp.dense_h_to_4h", .down = "mlp.dense_4h_to_h", .final_norm = "final_layer_norm",
                .head = "embed_out", .qkv_by_head = true}},

    {"GPT-J", "gptj", "GPTJForCausalLM", NULL,
     {{"BLOCK=parallel POS=rotary", 6.472016}},
     .has = "bias=ffn",
     .keys = GPT2_KEYS "rotated=rotary_dim",
     .defaults = "norm_epsilon=1e-5 rotated=64 head=untied exact_gelu=0",
     .activation_key = "activation_function",
     .least_rotated = 1,
     .layout = {"transformer.", "h", .tokens = "wte", .norm = "ln_1", .query = "attn.q_proj", .key = "attn.k_proj",
                .value = "attn.v_proj", .out = "attn.out_proj", .up = "mlp.fc_in", .down = "mlp.fc_out",
                .final_norm = "ln_f", .head = "lm_head", .adjacent_pairs = true}},

    {"Llama", "llama", "LlamaForCausalLM", "llama",
     {{"BLOCK=sequential POS=rotary", 6.301679}},
     .has = "norm=rms activation=swiglu bias=none",
     .keys = LLAMA_KEYS "norm_epsilon=rms_norm_eps",
     .defaults = "norm_epsilon=1e-6 rotary_base=10000 head=untied ffn=11008",
     .activation_key = "hidden_act",
     .layout = {LLAMA_NAMES, .ffn_norm = "post_attention_layernorm"}},

    // PaLM's block
    {"Cohere", "cohere", "CohereForCausalLM", "command-r",
     {{"BLOCK=parallel POS=rotary", 6.239187}},
     .has = "activation=swiglu bias=none",
     .keys = LLAMA_KEYS "norm_epsilon=layer_norm_eps",
     .defaults = "norm_epsilon=1e-5 rotary_base=500000 head=tied ffn=22528",
     .activation_key = "hidden_act",
     .more_config = "  \"logit_scale\": 1.0,\n",
     .logit_scale = 0.0625, .gguf_head = "tied", .gguf_heads_fill_width = true,
     .layout = {LLAMA_NAMES, .adjacent_pairs = true}},

    {NULL}};

// Keys of config.json that must have these values, or none.
static const char REQUIRED_KEYS[] = "is_causal=1 scale_attn_weights=1 scale_attn_by_inverse_layer_idx=0 "
    "add_cross_attention=0 mlp_bias=0 use_qk_norm=0 quantization_config=0";

// GGUF has one set of names for the parts of all families.
static const Layout GGUF_LAYOUT = {
    "", "blk", .tokens = "token_embd", .positions = "position_embd", .norm = "attn_norm", .qkv = "attn_qkv",
    .query = "attn_q", .key = "attn_k", .value = "attn_v", .out = "attn_output", .ffn_norm = "ffn_norm",
    .gate = "ffn_gate", .up = "ffn_up", .down = "ffn_down", .final_norm = "output_norm", .head = "output",
    .adjacent_pairs = true};
static const char GGUF_KEYS[] = "layers=block_count heads=attention.head_count kv_heads=attention.head_count_kv "
    "head_size=attention.key_length head_size=attention.value_length width=embedding_length ffn=feed_forward_length "
    "context=context_length vocab=vocab_size rotated=rope.dimension_count rotary_base=rope.freq_base";

// Exports use the first name.
static const struct Activation {
    const char *names, *settings;
} activations[] = {
    {"gelu_new|gelu_fast|gelu_pytorch_tanh|gelu_python_tanh|gelu_accurate", "activation=gelu exact_gelu=0"},
    {"gelu|gelu_python", "activation=gelu exact_gelu=1"},
    {"relu2", "activation=relu2"},
    {"silu|swish", "activation=swiglu"},
};
// clang-format on

static const char EXPORT_MARK[] = "exported by train.c";  // in the metadata of what we export
static const char SMALL_MARK[] = "made small by train.c"; // and in that of `export --small`
