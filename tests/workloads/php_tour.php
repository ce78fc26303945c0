<?php
// Goes round known chains of calls. usage: php_tour.php spin|nap|match|block [CHAIN]
// `block` prints PHP's own trace of the chain, and waits there for a line.
namespace Tour;

function spin() {
    $sum = 0;
    for ($i = 0, $turns = \TURNS; $i < $turns; $i++)
        $sum = ($sum * 31 + $i) % 1000003; // the hot line
    return $sum;
}

function nap() {
    usleep(2000);
}

function match_() {
    preg_match('/(?:a|b)*c\d/', str_repeat("abc", 100000));
}

function block() {
    echo json_encode(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS)), "\n";
    fgets(STDIN);
}

class Größe {
    function measure($leaf) {
        return $leaf();
    }
}

function in_method($leaf) {
    return (new Größe)->measure($leaf);
}

function mapped($leaf) {
    return $leaf();
}

function in_callback($leaf) {
    $map = 'array_map'; // or the compiler may make a loop of it
    return $map('Tour\mapped', [$leaf]);
}

function inner_generator($leaf) {
    yield 0;
    yield $leaf();
}

function middle_generator($leaf) {
    yield from inner_generator($leaf);
    yield 1;
}

function outer_generator($leaf) {
    yield from middle_generator($leaf);
    yield 2;
}

function in_generator($leaf) {
    foreach (outer_generator($leaf) as $value)
        continue;
}

function fiber_main($leaf) {
    return $leaf();
}

function in_fiber($leaf) {
    (new \Fiber('Tour\fiber_main'))->start($leaf);
}

$leaf = 'Tour\\' . str_replace("match", "match_", $argv[1]);
$chains = isset($argv[2]) ? [$argv[2]] : ["method", "callback", "generator"];
$jit = function_exists("opcache_get_status") && (opcache_get_status(false)["jit"]["on"] ?? false);
define("TURNS", $jit ? 3000000 : 300000); // so that the calls take next to none of the time
echo $jit ? "ready with a JIT\n" : "ready\n";
while (true) {
    foreach ($chains as $chain)
        ("Tour\\in_$chain")($leaf);
}
