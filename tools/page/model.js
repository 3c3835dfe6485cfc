// The model, its tokenizer and sampling, for a browser. This is model.h's forward pass under the same names, for one
// token at a time: an activation is one vector, and a matrix is a list of rows. page.js shows what it writes.

/** @typedef {Float32Array} Vector */
/** @typedef {{weight: Vector[], bias?: Vector}} Linear */
/** @typedef {{gain: Vector, bias?: Vector}} Norm */
/** @typedef {{scales: Vector, codes: Uint8Array, starts: Int32Array}} SmallTable */
/** @typedef {ReturnType<typeof readModel>} Model */
/** @typedef {ReturnType<typeof readTokenizer>} Tokenizer */

// ---- Sharing the browser's one thread -------------------------------------------------------------------------------

const work = { stopped: false, lastBreath: 0 };
const channel = new MessageChannel(); // a message to itself ends a pause; a timer would crawl in a tab that is hidden

// Every long loop calls this, so that the browser can draw and take clicks. It throws once the work is stopped.
async function breathe() {
    if (performance.now() - work.lastBreath < 15) return;
    await new Promise((resolve) => {
        channel.port1.onmessage = resolve;
        channel.port2.postMessage(null);
    });
    work.lastBreath = performance.now();
    if (work.stopped) throw new Error("Stopped.");
}

// ---- Operations -----------------------------------------------------------------------------------------------------

/** @type {(a: Vector, b: Vector) => number} */
function dot(a, b) {
    let total = 0;
    for (let i = 0; i < a.length; i++) total += a[i] * b[i];
    return total;
}

// y += a x
/** @type {(y: Vector, a: number, x: Vector) => void} */
function addScaled(y, a, x) {
    for (let i = 0; i < x.length; i++) y[i] += a * x[i];
}

// y = x W^T + b
/** @type {(x: Vector, w: Linear) => Vector} */
function linear(x, w) {
    const y = new Float32Array(w.weight.length);
    for (let i = 0; i < y.length; i++) y[i] = dot(x, w.weight[i]) + (w.bias ? w.bias[i] : 0);
    return y;
}

// y = gain (x - mean) / deviation + bias. RMSNorm takes the mean as 0.
/** @type {(m: Model, x: Vector, w: Norm) => Vector} */
function norm(m, x, w) {
    const mean = m.metadata.norm === "rms" ? 0 : x.reduce((a, b) => a + b) / x.length;
    const centred = x.map((value) => value - mean);
    const scale = 1 / Math.sqrt(dot(centred, centred) / x.length + m.shape.norm_epsilon);
    return centred.map((value, i) => w.gain[i] * value * scale + (w.bias ? w.bias[i] : 0));
}

/** @type {(x: number) => number} */
const sigmoid = (x) => 1 / (1 + Math.exp(-x));

// JavaScript has no erf, so this is the series of lib/kernels/vector.h.
/** @type {(x: number) => number} */
function normalCdf(x) {
    const t = 1 / (1 + 0.23164189 * Math.abs(x));
    const series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    const tail = 0.5 * t * series * Math.exp(-0.5 * x * x);
    return x < 0 ? tail : 1 - tail;
}

// For SwiGLU, `up` is values | gates.
/** @type {(m: Model, up: Vector) => Vector} */
function activate(m, up) {
    const gates = up.subarray(m.shape.ffn);
    return up.subarray(0, m.shape.ffn).map((x, i) => {
        if (m.metadata.activation === "swiglu") return x * gates[i] * sigmoid(gates[i]);
        if (m.metadata.activation === "relu2") return x * Math.max(0, x);
        return (
            x * (m.shape.exact_gelu ? normalCdf(x) : sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x)))
        );
    });
}

// e^(x / temperature), scaled to a sum of 1.
/** @type {(x: Vector, temperature?: number) => Vector} */
function softmax(x, temperature = 1) {
    const peak = x.reduce((a, b) => Math.max(a, b));
    const powers = x.map((value) => Math.exp((value - peak) / temperature));
    const total = powers.reduce((a, b) => a + b);
    return powers.map((value) => value / total);
}

// cos(t f_i) for each i, then sin(t f_i).
/** @type {(t: number, size: number, base: number) => Vector} */
function sinusoids(t, size, base) {
    const angles = Array.from({ length: size >> 1 }, (_, i) => t * base ** ((-2 * i) / size));
    return new Float32Array([...angles.map(Math.cos), ...angles.map(Math.sin)]);
}

// Turns each pair (x_i, x_{i + half}) of a head by its angle, in place.
/** @type {(x: Vector, turns: Vector) => void} */
function rope(x, turns) {
    const half = turns.length / 2;
    for (let i = 0; i < half; i++) {
        const [a, b, cosine, sine] = [x[i], x[i + half], turns[i], turns[i + half]];
        x[i] = a * cosine - b * sine;
        x[i + half] = b * cosine + a * sine;
    }
}

// For each head, softmax(q K^T / sqrt(head size)) V. `cache` has the heads of Q | K | V for each position up to t.
/** @type {(m: Model, qkv: Vector, cache: Vector[][], t: number) => Vector} */
function attention(m, qkv, cache, t) {
    const { heads, kv_heads, head_size, window, rotated, rotary_base } = m.shape;
    cache[t] = rowsOf(qkv, head_size);
    if (m.POS === "rotary") {
        const turns = sinusoids(t, rotated, rotary_base);
        for (const head of cache[t].slice(0, heads + kv_heads)) rope(head, turns);
    }

    const seen = cache.slice(window ? Math.max(0, t + 1 - window) : 0, t + 1);
    const mixed = new Float32Array(heads * head_size);
    rowsOf(mixed, head_size).forEach((out, head) => {
        const key = heads + Math.floor(head / (heads / kv_heads)); // neighbouring heads share one of K and V
        const scores = seen.map((earlier) => dot(cache[t][head], earlier[key]) / Math.sqrt(head_size));
        const probabilities = softmax(new Float32Array(scores));
        for (let s = 0; s < seen.length; s++) addScaled(out, probabilities[s], seen[s][key + kv_heads]);
    });
    return mixed;
}

// y_t = x_t + the sum over j of w_j x_(t - j)
/** @type {(x: Vector, taps: Vector[], history: Vector[], t: number) => Vector} */
function conv(x, taps, history, t) {
    history[t] = x;
    const y = x.slice();
    for (let j = 0; j < taps.length && j <= t; j++)
        for (let i = 0; i < y.length; i++) y[i] += taps[j][i] * history[t - j][i];
    return y;
}

// ---- The tables of --ngrams and --match, as in parts/ngrams.h -------------------------------------------------------

/** @type {(x: bigint) => bigint} */
function scramble(x) {
    const a = BigInt.asUintN(64, (x ^ (x >> 30n)) * 0xbf58476d1ce4e5b9n);
    const b = BigInt.asUintN(64, (a ^ (a >> 27n)) * 0x94d049bb133111ebn);
    return b ^ (b >> 31n);
}

// A hash of the last n tokens, scaled to the table's size.
/** @type {(tokens: number[], n: number, rows: number) => number} */
function ngramRow(tokens, n, rows) {
    let hash = 0n;
    for (const token of tokens.slice(-n).reverse())
        hash = scramble(BigInt.asUintN(64, hash + BigInt(token + 1) * 0x9e3779b97f4a7c15n));
    return Number(((hash >> 32n) * BigInt(rows)) >> 32n);
}

// Finds the longest earlier run, of up to `most` tokens, that equals the text's end; of equally long ones, the latest.
// Returns the row for that length and the token that followed it, or -1.
/** @type {(tokens: number[], most: number) => number} */
function matchRow(tokens, most) {
    const last = tokens.length - 1;
    let [longest, follower] = [0, 0];
    for (let end = last - 1; end >= Math.max(0, last - 4096) && longest < most; end--) {
        let length = 0;
        while (length < most && length <= end && tokens[end - length] === tokens[last - length]) length++;
        if (length > longest) [longest, follower] = [length, tokens[end + 1]];
    }
    return longest ? follower * most + longest - 1 : -1;
}

// x += a row, which stays in 4 bits: see lib/models/small.h.
/** @type {(x: Vector, table: SmallTable, row: number) => void} */
function addRow(x, { scales, codes, starts }, row) {
    if (row < 0 || !scales[row]) return;
    for (let i = 0; i < x.length; i++)
        x[i] += scales[row] * (((codes[starts[row] + (i >> 1)] >> (4 * (i % 2))) & 15) - 8);
}

// ---- The whole model ------------------------------------------------------------------------------------------------

// Adds attention and the FFN to the stream x.
/** @type {(m: Model, w: Model["layers"][0], x: Vector, t: number) => void} */
function block(m, w, x, t) {
    const normed = conv(norm(m, x, w.norm), w.taps, w.history, t);
    const entering = x.slice();
    addScaled(x, 1, linear(attention(m, linear(normed, w.qkv), w.cache, t), w.out));
    if (!m.shape.ffn) return;

    let ffnNormed = normed; // the parallel block has one norm for both
    if (m.BLOCK === "sequential") ffnNormed = conv(norm(m, x, w.ffnNorm), w.ffnTaps, w.ffnHistory, t);
    if (m.BLOCK === "neox") ffnNormed = conv(norm(m, entering, w.ffnNorm), w.ffnTaps, w.ffnHistory, t);
    addScaled(x, 1, linear(activate(m, linear(ffnNormed, w.up)), w.down));
}

// From the last of `tokens` to the top of the stream; the others are cached.
/** @type {(m: Model, tokens: number[]) => Vector} */
function forward(m, tokens) {
    const s = m.shape;
    const t = tokens.length - 1;
    const x = m.tokens[tokens[t]].slice();
    if (m.POS === "learned") addScaled(x, 1, m.positions[t]);
    if (m.POS === "sinusoidal") addScaled(x, s.sinusoid_amplitude, sinusoids(t, s.width, 10000));
    for (let n = 2; n <= s.ngrams; n++) addRow(x, m.tables[`${n}-grams`], ngramRow(tokens, n, s.ngram_rows));
    if (s.match) addRow(x, m.tables.matches, matchRow(tokens, s.match));

    for (const layer of m.layers) block(m, layer, x, t);
    return norm(m, x, m.finalNorm);
}

// With --pointer, the token that followed the match may also be copied, as in parts/pointer.h.
/** @type {(m: Model, tokens: number[], top: Vector) => Vector} */
function logitsOf(m, tokens, top) {
    const logits = linear(top, m.head);
    const id = m.shape.pointer ? Math.floor(matchRow(tokens, m.shape.match) / m.shape.match) : 0;
    if (id > 0) {
        const [own, copy] = [logits[id], 2 * top[0]];
        logits[id] = Math.max(own, copy) + Math.log1p(Math.exp(-Math.abs(own - copy)));
    }
    return logits;
}

// The logits of what follows the text, of which the model reads from `base` on. When that outgrows the context, it
// starts again from the latest half. Only what is not in the caches goes through the model.
/** @type {(m: Model, text: {ids: number[], base: number}) => Promise<Vector>} */
async function nextLogits(m, text) {
    if (text.ids.length - text.base > m.shape.context) text.base = text.ids.length - Math.ceil(m.shape.context / 2);
    const tokens = text.ids.slice(text.base);
    let kept = 0;
    while (kept < tokens.length - 1 && m.cached[kept] === tokens[kept]) kept++;
    m.cached.length = kept;

    for (;;) {
        await breathe();
        m.cached.push(tokens[m.cached.length]);
        const top = forward(m, m.cached);
        if (m.cached.length === tokens.length) return logitsOf(m, tokens, top);
    }
}

// The loss on a few fixed tokens. The file holds what the C program got.
/** @type {(m: Model) => Promise<number>} */
async function probeLoss(m) {
    const length = Math.min(16, m.shape.context);
    const ids = Array.from({ length: length + 1 }, (_, t) => Number(scramble(BigInt(t + 1)) % BigInt(m.shape.vocab)));
    let total = 0;
    for (let t = 1; t <= length; t++) {
        const logits = await nextLogits(m, { ids: ids.slice(0, t), base: 0 });
        const best = likeliest(logits); // the target's own probability may be too small for a float
        total += logits[best] - logits[ids[t]] - Math.log(softmax(logits)[best]);
    }
    return total / length;
}

// ---- The model's file -----------------------------------------------------------------------------------------------

// Views of each `size` numbers.
/** @type {(x: Vector, size: number) => Vector[]} */
const rowsOf = (x, size) => Array.from({ length: x.length / size }, (_, i) => x.subarray(i * size, (i + 1) * size));

// safetensors: the header's size in 8 bytes, a JSON header, then the tensors.
/** @param {ArrayBuffer} file */
function readModel(file) {
    const start = 8 + new DataView(file).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(file.slice(8, start)));
    /** @type {Record<string, string>} */
    const metadata = header.__metadata__;
    const shape = Object.fromEntries(Object.entries(metadata).map(([key, text]) => [key, Number(text)]));
    const { BLOCK, POS } = Object.fromEntries(metadata.switches.split(" ").map((setting) => setting.split("=")));

    /** @type {(name: string) => ArrayBuffer} */
    const bytes = (name) => file.slice(start + header[name].data_offsets[0], start + header[name].data_offsets[1]);
    // A tensor that the model lacks has no rows.
    /** @type {(name: string) => Vector[]} */
    const matrix = (name) => (header[name] ? rowsOf(new Float32Array(bytes(name)), header[name].shape.at(-1)) : []);
    /** @type {(name: string) => Norm} */
    const readNorm = (name) => ({ gain: matrix(`${name}.gain`)[0], bias: matrix(`${name}.bias`)[0] });
    /** @type {(owner: string, name: string, parts?: string[]) => Linear} */
    const readLinear = (owner, name, parts = [name]) => ({
        weight: parts.flatMap((part) => matrix(`${owner}.${part}.weight`)),
        bias: matrix(`${owner}.${name}.bias`)[0],
    });

    /** @type {Record<string, SmallTable>} */
    const tables = {};
    for (const [owner, name, part] of Object.keys(header).map((key) => key.split("."))) {
        if (part !== "codes") continue;
        const [scales] = matrix(`${owner}.${name}.scales`);
        let kept = 0; // only a row with a scale has codes
        const starts = Int32Array.from(scales, (scale) => (scale ? kept++ * Math.ceil(shape.width / 2) : -1));
        tables[name] = { scales, starts, codes: new Uint8Array(bytes(`${owner}.${name}.codes`)) };
    }

    const layers = Array.from({ length: shape.layers }, (_, l) => ({
        norm: readNorm(`layer.${l}.norm`),
        ffnNorm: readNorm(`layer.${l}.ffn_norm`),
        taps: matrix(`layer.${l}.conv`),
        ffnTaps: matrix(`layer.${l}.ffn_conv`),
        qkv: readLinear(`layer.${l}`, "qkv", ["query", "key", "value"]),
        up: readLinear(`layer.${l}`, "up", ["up", "gate"]),
        out: readLinear(`layer.${l}`, "out"),
        down: readLinear(`layer.${l}`, "down"),
        cache: /** @type {Vector[][]} */ ([]), // these three have an entry for each of the `cached` tokens
        history: /** @type {Vector[]} */ ([]),
        ffnHistory: /** @type {Vector[]} */ ([]),
    }));
    const [tokens, positions] = [matrix("embedding.tokens"), matrix("embedding.positions")];
    const head = {
        weight: metadata.head === "tied" ? tokens : matrix("final.head"),
        bias: matrix("final.head.bias")[0],
    };
    const finalNorm = readNorm("final.norm");
    const cached = /** @type {number[]} */ ([]);
    return { metadata, shape, BLOCK, POS, tokens, positions, tables, layers, finalNorm, head, cached };
}

// ---- The tokenizer: cut out the added tokens, split the rest into words, and merge the bytes of each word -----------

// GPT-2's split. Its \s is Unicode's white space, which JavaScript's is not quite.
const SPLIT = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?![^\s])|\s+`;
const WORD = new RegExp(SPLIT.replaceAll("\\s", "\\p{White_Space}"), "gu");

// A mark that is typed inside a turn must stay text. So its "<|" gets a code in the middle that no text has.
const ESCAPED_MARK = "<\uD800|";

// tokenizer.json spells each byte as a letter: a visible one of Latin-1 as itself, and the other 68 from U+0100 on.
const LETTERS = Array.from({ length: 256 }, (_, byte) => {
    if (byte <= 32) return String.fromCharCode(256 + byte);
    if (byte >= 127 && byte <= 160) return String.fromCharCode(289 + byte - 127);
    return String.fromCharCode(byte === 173 ? 323 : byte);
});

/** @param {string} json */
function readTokenizer(json) {
    const file = JSON.parse(json);
    /** @type {{id: number, content: string, normalized: boolean, special: boolean}[]} */
    const added = file.added_tokens;
    /** @type {Map<string, number>} */
    const ids = new Map(Object.entries(file.model.vocab));
    /** @type {Map<string, number>} */
    const ranks = new Map(file.model.merges.map((/** @type {string} */ pair, rank = 0) => [pair, rank]));
    /** @type {number[][]} */
    const pieces = []; // the bytes of each id
    for (const [name, id] of ids) pieces[id] = Array.from(name, (letter) => LETTERS.indexOf(letter));
    for (const { id, content } of added) pieces[id] = [...new TextEncoder().encode(content)];

    // What the text is cut at, in turn: the added tokens, longest first, in the two passes of Hugging Face's library.
    const cuts = [false, true].map((pass) => {
        const contents = added.filter((token) => token.normalized === pass).map((token) => token.content);
        const patterns = contents.sort((a, b) => b.length - a.length).map((text) => text.replace(/\W/g, "\\$&"));
        return new RegExp(`(${patterns.join("|") || "(?!)"})`);
    });
    const special = new Set(added.filter((token) => token.special).map((token) => token.id));
    return { ids, ranks, pieces, cuts, special, singleDigits: file.pre_tokenizer.type === "Sequence" };
}

// Applies the earliest merge, leftmost first, until none applies.
/** @type {(t: Tokenizer, word: string) => Promise<string[]>} */
async function mergeWord(t, word) {
    const bytes = new TextEncoder().encode(word.replaceAll(ESCAPED_MARK, "<|"));
    const symbols = Array.from(bytes, (byte) => LETTERS[byte]).filter((letter) => t.ids.has(letter));
    const rankAt = (/** @type {number} */ i) => t.ranks.get(symbols.slice(i, i + 2).join(" ")) ?? Infinity;
    const ranks = symbols.map((_, i) => rankAt(i));
    for (;;) {
        await breathe();
        const at = ranks.indexOf(ranks.reduce((a, b) => Math.min(a, b), Infinity));
        if (!Number.isFinite(ranks[at])) return symbols;
        symbols.splice(at, 2, symbols[at] + symbols[at + 1]);
        ranks.splice(at, 2, rankAt(at));
        if (at > 0) ranks[at - 1] = rankAt(at - 1);
    }
}

// Cuts out the added tokens of one pass. The text between them goes to the next pass, and after the last into words.
/** @type {(t: Tokenizer, text: string, pass?: number) => Promise<number[]>} */
async function encode(t, text, pass = 0) {
    const ids = [];
    const idOf = (/** @type {string} */ name) => Number(t.ids.get(name));
    if (pass < t.cuts.length) {
        for (const [i, part] of text.split(t.cuts[pass]).entries())
            ids.push(i % 2 ? idOf(part) : await encode(t, part, pass + 1)); // split() puts what it cuts at in between
    } else {
        for (const run of t.singleDigits ? text.split(/(\p{N})/u) : [text])
            for (const [word] of run.matchAll(WORD)) ids.push((await mergeWord(t, word)).map(idOf));
    }
    return ids.flat();
}

// ---- Sampling, as in lib/models/stream.h ----------------------------------------------------------------------------

/** @type {(x: Vector) => number} */
const likeliest = (x) => x.reduce((best, value, id) => (value > x[best] ? id : best), 0);

/** @type {(logits: Vector, temperature: number) => number} */
function draw(logits, temperature) {
    if (!temperature) return likeliest(logits);
    const probabilities = softmax(logits, temperature);
    let left = Math.random();
    for (let id = 0; id < logits.length; id++) {
        left -= probabilities[id];
        if (left < 0) return id;
    }
    return likeliest(logits); // rounding left the sum just under 1
}

// Goes on from a prompt without end, and yields each token with the logits that it was drawn from.
// A prompt may end in a space or in mid-word, where the training text had a longer token. So if it `heals`, its last
// token is drawn again, from those that start with its bytes, and `typed` counts those.
/** @param {Model} m @param {Tokenizer} t @param {number[]} prompt @param {number} temperature @param {boolean} heals */
async function* sample(m, t, prompt, temperature, heals) {
    const text = { ids: prompt.length ? [...prompt] : [m.shape.start_token], base: 0 };
    const last = text.ids.length - 1;
    if (heals && prompt.length && t.ranks.size && !t.special.has(prompt[last])) {
        const typed = t.pieces[prompt[last]];
        const fits = (/** @type {number} */ id) => !t.special.has(id) && typed.every((b, i) => t.pieces[id][i] === b);
        text.ids = last ? prompt.slice(0, last) : [m.shape.start_token];
        const all = (await nextLogits(m, text)).subarray(0, t.pieces.length);
        const logits = all.map((logit, id) => (fits(id) ? logit : -Infinity));
        const id = draw(logits, temperature);
        text.ids[last] = id;
        if (id !== prompt[last]) yield { id, logits, typed: typed.length };
    }

    for (;;) {
        const logits = (await nextLogits(m, text)).subarray(0, t.pieces.length); // a model may have spare rows
        const id = draw(logits, temperature);
        text.ids.push(id);
        yield { id, logits, typed: 0 };
    }
}
