// The page around model.js: it reads the embedded files, writes when asked, and shows what else was likely.

/** @type {<T extends HTMLElement>(id: string, type: new () => T) => T} */
function element(id, type) {
    const found = document.getElementById(id);
    if (!(found instanceof type)) throw new Error(`the page has no #${id}`);
    return found;
}
const form = element("form", HTMLFormElement);
const promptField = element("prompt", HTMLTextAreaElement);
const temperatureField = element("temperature", HTMLInputElement);
const slider = element("slider", HTMLInputElement);
const tokensField = element("tokens", HTMLInputElement);
const button = element("write", HTMLButtonElement);
const [output, echo, earlier, odds, note] = ["output", "echo", "earlier", "odds", "note"].map((id) =>
    element(id, HTMLElement),
);

// Text enters the page only as textContent, never as HTML.
/** @type {(parent: Node, tag: string, text?: string) => HTMLElement} */
function add(parent, tag, text = "") {
    const child = document.createElement(tag);
    child.textContent = text;
    return parent.appendChild(child);
}

/** @type {Model} */
let model;
/** @type {Tokenizer} */
let tokenizer;
/** @type {"prose" | "list" | "chat"} */
let kind;

// ---- What else was likely -------------------------------------------------------------------------------------------

// For each token on the page, its likeliest rivals.
/** @type {WeakMap<EventTarget, {name: string, share: number, drawn: boolean}[]>} */
const choices = new WeakMap();
/** @type {Element | null} */
let pointed = null;

// A token as a reader can see it. `begun` has the bytes of a character that it may finish.
/** @type {(id: number, begun: number[]) => string} */
function spell(id, begun) {
    if (isEnd(id)) return "(the end)";
    const text = new TextDecoder().decode(new Uint8Array([...begun, ...tokenizer.pieces[id]]));
    if (/^$|\uFFFD|[^\P{Cc}\n\t]/u.test(text))
        return tokenizer.pieces[id].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
    return text.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");
}

// The five likeliest tokens and the one that was drawn, before the temperature.
/** @param {Vector} logits @param {number} drawn @param {number[]} begun */
function choicesAt(logits, drawn, begun) {
    const probabilities = softmax(logits);
    const rest = probabilities.slice();
    const ids = new Set();
    for (let place = 0; place < 5; place++) {
        const id = likeliest(rest);
        if (rest[id]) ids.add(id);
        rest[id] = 0;
    }
    return [...ids.add(drawn)].map((id) => ({ name: spell(id, begun), share: probabilities[id], drawn: id === drawn }));
}

// Shows the choices of a token beside it; for anything else, hides them.
/** @param {EventTarget | null} target */
function point(target) {
    pointed?.classList.remove("pointed");
    pointed = target instanceof Element && choices.has(target) ? target : null;
    odds.hidden = !pointed;
    if (!pointed) return;

    pointed.classList.add("pointed");
    odds.replaceChildren();
    for (const { name, share, drawn } of choices.get(pointed) ?? []) {
        const row = add(odds, "div");
        row.classList.toggle("drawn", drawn);
        row.style.setProperty("--share", `${100 * share}%`);
        add(row, "code", name);
        add(row, "span", share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
    }
    const { left, top, bottom } = [...pointed.getClientRects()].at(-1) ?? new DOMRect(); // it may lie on two lines
    const fitsBelow = bottom + odds.offsetHeight + 16 < innerHeight;
    odds.style.left = `${Math.max(8, Math.min(left - 16, innerWidth - odds.offsetWidth - 8))}px`;
    odds.style.top = `${fitsBelow ? bottom + 8 : top - odds.offsetHeight - 8}px`;
}

// The left and right arrows go from token to token.
/** @param {KeyboardEvent} event */
function pointByKey(event) {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    event.preventDefault();
    const all = [...output.querySelectorAll("span")];
    const at = pointed instanceof HTMLElement ? all.indexOf(pointed) : -1;
    const next = event.key === "ArrowRight" ? all[(at + 1) % all.length] : all.at(Math.max(at, 0) - 1);
    next?.scrollIntoView({ block: "nearest" });
    point(next ?? null);
}

// ---- Writing --------------------------------------------------------------------------------------------------------

/** @type {(id: number) => boolean} */
function isEnd(id) {
    for (let i = 0; `end_token_${i}` in model.shape; i++) if (id === model.shape[`end_token_${i}`]) return true;
    return id === tokenizer.ids.get("<|endoftext|>");
}

let written = 0; // tokens since the button was pressed

// Adds one sample to an element, as a span for each token, and tells whether it came to its end within `most` tokens.
/** @type {(to: Element, prompt: number[], temperature: number, most: number, heals: boolean) => Promise<boolean>} */
async function writeSample(to, prompt, temperature, most, heals) {
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true }); // it keeps a character until that is whole
    /** @type {number[]} */
    let begun = [];
    let [part, ended] = [to, false];
    for await (const { id, logits, typed } of sample(model, tokenizer, prompt, temperature, heals)) {
        written++;
        ended = isEnd(id);
        if (ended) break;
        const text = decoder.decode(new Uint8Array(tokenizer.pieces[id].slice(typed)), { stream: true });
        if (text) choices.set(add(part, "span", text), choicesAt(logits, id, begun));
        // A long text comes in parts, so that the browser need not lay all of it out again for each token.
        if (part.childNodes.length >= (text.endsWith("\n") ? 200 : 2000)) part = add(to, "section");
        begun = text ? [] : [...begun, ...tokenizer.pieces[id]];
        if (written >= most) break;
    }
    to.append(decoder.decode());
    return ended;
}

/** @type {(typed: string) => Promise<number[]>} */
const encodePrompt = (typed) => encode(tokenizer, (model.metadata.prefix_token ?? "") + typed);

/** @typedef {(typed: string, temperature: number, most: number) => Promise<void>} Writer */

/** @type {Writer} */
async function writeProse(typed, temperature, most) {
    echo.textContent = typed;
    await writeSample(output, await encodePrompt(typed), temperature, most, typed !== "");
}

// A line for each sample. The style sheet puts the prompt before each.
/** @type {Writer} */
async function writeList(typed, temperature, most) {
    const prompt = await encodePrompt(typed);
    do {
        const gap = output.firstChild && output.appendChild(new Text("\n"));
        const item = add(output, "bdi");
        item.dataset.prompt = typed;
        let ended = false;
        try {
            ended = await writeSample(item, prompt, temperature, most, typed !== "");
        } finally {
            if (gap && !ended) for (const node of [gap, item]) node.remove(); // half a name would pass for a whole one
        }
    } while (written < most && temperature > 0); // at 0, all would be the same
}

// The conversation in ChatML, a string for each turn.
/** @type {string[]} */
const turns = [];

/** @type {(role: string, content: string) => string} */
function turn(role, content) {
    const escaped = content.replace(/<\|(?=(im_start|im_end|endoftext)\|>)/g, ESCAPED_MARK);
    return `<|im_start|>${role}\n${escaped}<|im_end|>\n`;
}

// The system turn that a chat template spells out, if it does: see lib/text/chat_template.h.
function defaultSystem() {
    const template = model.metadata.chat_template ?? "";
    for (const [, quote, spelled] of template.matchAll(/(.?)<\|im_start\|>system(?=(.*?)<\|im_end\|>)/gs)) {
        const isLiteral = ![...spelled.replace(/\\./gs, "")].some((letter) => letter === quote || letter === "{");
        const text = spelled.replace(/\\(.)/gs, (_, letter) => (letter === "n" ? "\n" : letter)).slice(1);
        if (isLiteral && text) return turn("system", text);
    }
    return "";
}

// The oldest turns are dropped until the reply has room, as in lib/commands/chat.h.
/** @type {Writer} */
async function writeReply(typed, temperature, most) {
    echo.textContent = typed;
    promptField.value = "";
    turns.push(turn("user", typed));
    const room = model.shape.context - Math.min(most, Math.floor(model.shape.context / 4));
    try {
        for (; ; turns.splice(0, 2)) {
            const prompt = await encode(tokenizer, `${defaultSystem()}${turns.join("")}<|im_start|>assistant\n`);
            if (prompt.length > room && turns.length > 1) continue;
            await writeSample(output, prompt, temperature, most, false);
            return;
        }
    } finally {
        turns.push(turn("assistant", output.textContent ?? "")); // also if it was stopped
    }
}

const KINDS = {
    prose: { write: writeProse, action: "Write", hint: "Type a beginning, or leave this empty", tokens: 500 },
    list: { write: writeList, action: "New list", hint: "Type a first letter, or leave this empty", tokens: 200 },
    chat: { write: writeReply, action: "Send", hint: "Type a message", tokens: 500 },
};

const isBusy = () => output.getAttribute("aria-busy") === "true";

/** @param {boolean} busy */
function setBusy(busy) {
    output.setAttribute("aria-busy", String(busy));
    button.textContent = busy ? "Stop" : KINDS[kind].action;
    work.stopped = false;
}

async function write() {
    if (button.disabled || isBusy() || !form.reportValidity()) return;
    if (kind === "chat" && turns.length) {
        add(earlier, "div", echo.textContent ?? "").className = "user";
        const reply = add(earlier, "div");
        reply.className = "reply";
        while (output.firstChild) reply.append(output.firstChild);
    }
    output.replaceChildren();
    point(null);
    document.body.classList.add("begun");
    element("paper", HTMLElement).scrollTop = 0; // its end, which it then follows
    note.textContent = "Writing…";

    setBusy(true);
    written = 0;
    const start = performance.now();
    try {
        await KINDS[kind].write(promptField.value, temperatureField.valueAsNumber, tokensField.valueAsNumber);
    } catch (error) {
        if (!work.stopped) throw error;
    } finally {
        setBusy(false);
    }
    const seconds = ((performance.now() - start) / 1000).toFixed(1);
    const count = written === 1 ? "1 token" : `${written} tokens`;
    note.textContent = `${count} in ${seconds} s. Point at the text to see what else was likely.`;
}

function startAgain() {
    if (isBusy()) return;
    turns.length = 0;
    for (const part of [earlier, echo, output, note]) part.replaceChildren();
    document.body.classList.remove("begun");
    promptField.focus();
}

// ---- Starting -------------------------------------------------------------------------------------------------------

// Decodes a file that tools/page.sh embedded, and frees its base64.
/** @param {string} name */
async function embedded(name) {
    const pieces = [];
    for (const script of document.querySelectorAll(`script[data-file=${name}]`)) {
        const letters = atob(script.textContent ?? "");
        const bytes = new Uint8Array(letters.length);
        for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
        pieces.push(bytes);
        script.textContent = "";
        await breathe();
    }
    const file = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
    let at = 0;
    for (const piece of pieces) {
        file.set(piece, at);
        at += piece.length;
    }
    return file;
}

async function start() {
    tokenizer = readTokenizer(new TextDecoder().decode(await embedded("tokenizer")));
    model = readModel((await embedded("model")).buffer);
    const { metadata, shape } = model;
    document.title = metadata["--label"] ?? new TextDecoder().decode(await embedded("name"));
    element("title", HTMLElement).textContent = document.title;
    if (!(Math.abs((await probeLoss(model)) - shape.probe_loss) <= 1e-4 * Math.max(1, shape.probe_loss)))
        throw new Error("it computes something else than the model was trained to. Was model.h edited?");

    kind = metadata["--lines"] ? "list" : "prose";
    if (shape.start_token === tokenizer.ids.get("<|im_start|>")) kind = "chat";
    document.body.className = kind;
    promptField.placeholder = KINDS[kind].hint;
    promptField.required = kind === "chat";
    tokensField.valueAsNumber = KINDS[kind].tokens;
    note.textContent = "";
    setBusy(false);
    button.disabled = false;
}

button.addEventListener("click", (event) => {
    event.preventDefault();
    if (isBusy()) work.stopped = true;
    else write();
});
form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target instanceof HTMLButtonElement)
        return;
    event.preventDefault();
    write();
});
document.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    work.stopped = isBusy();
    point(null);
});
slider.addEventListener("input", () => {
    temperatureField.value = slider.value;
});
temperatureField.addEventListener("input", () => {
    slider.value = temperatureField.value;
});
element("again", HTMLElement).addEventListener("click", startAgain);
document.addEventListener("pointerover", (event) => point(event.target));
element("paper", HTMLElement).addEventListener("scroll", () => point(pointed));
output.addEventListener("keydown", pointByKey);
output.addEventListener("blur", () => point(null));

start().catch((error) => {
    note.textContent = `This page cannot run its model: ${error.message}`;
});
