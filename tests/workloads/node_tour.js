// Known chains of JavaScript calls. usage: node node_tour.js spin|nap|doze|block|worker|churn
"use strict";
const { Worker, isMainThread, workerData } = require("node:worker_threads");

const mode = isMainThread ? process.argv[2] : workerData;
const never = new Int32Array(new SharedArrayBuffer(4));

function mix(sum, value) {
    for (let i = 0; i < 16; i++)
        sum = (sum * 31 + value) % 65521;
    return sum;
}

function spin() {
    let sum = 0;
    for (let i = 0; i < 16000; i++)
        sum = mix(sum, i);
    return sum;
}

let milliseconds = { nap: 5, doze: 5, block: Infinity }[mode];

// "doze" naps until a file named hurry exists, and then so briefly that its code gets hot.
function hurry() {
    if (require("node:fs").existsSync("hurry"))
        milliseconds = 0.01;
}

function nap() {
    return Atomics.wait(never, 0, 0, milliseconds);
}

const leaf = milliseconds ? nap : spin;

function inner() {
    return leaf();
}

function outer() {
    return inner();
}

class Shape {
    constructor() {
        this.size = this.測る();
    }

    測る() {
        return leaf();
    }
}

function inConstructor() {
    return new Shape().size;
}

// The parser joins such a name from its parts, which need not have one width.
const routes = { 利用者: {} };
routes.利用者.list = function () {
    return leaf();
};

function inInferred() {
    return routes.利用者.list();
}

function inCallback() {
    return [1].map(() => leaf())[0];
}

function* produce() {
    yield leaf();
}

function inGenerator() {
    return produce().next().value;
}

// A scope with so many variables is laid out in another way. An eval has no file.
const variables = Array.from({ length: 100 }, (_, i) => `v${i}`).join();
const crowded = (0, eval)(`(function crowded(f) { let ${variables}; f(); return () => [${variables}]; })`);

function inEval() {
    return crowded(leaf);
}

async function afterAwait() {
    await null;
    return leaf();
}

async function tour() {
    const chains = [outer, inConstructor, inInferred, inCallback, inGenerator, inEval];
    for (;;) {
        for (const chain of chains)
            chain();
        await afterAwait();
        if (mode === "doze" && milliseconds === 5)
            hurry();
    }
}

// The wait returns at once until the code has been optimized.
function block() {
    for (never[0] = 50000; ; never[0]--)
        inInferred();
}

// Young closures, whose addresses others take at every collection.
function churn() {
    const fill = (count) => Array(count).fill(0.5).length;
    const makers = [
        (count) => function left() { return fill(count); },
        (count) => function right() { return fill(count); },
    ];
    function viaLeft(count) {
        return makers[0](count)();
    }
    function viaRight(count) {
        return makers[1](count)();
    }
    for (let i = 0; ; i++)
        (Math.random() < 0.5 ? viaLeft : viaRight)(200 + i % 64);
}

if (mode === "worker") {
    new Worker(__filename, { workerData: "spin" });
} else {
    require("node:fs").writeSync(1, "ready\n");
    setImmediate({ block, churn }[mode] ?? tour);
}
