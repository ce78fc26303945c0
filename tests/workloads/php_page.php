<?php
// A page that shares its time among a few functions, and answers with Excimer's folded stacks.
class Catalogue {
    function load($count) {
        $items = [];
        for ($i = 0; $i < $count; $i++)
            $items[] = ["id" => $i, "price" => $i * 7919 % 1009, "name" => "item $i"];
        return $items;
    }

    function rank($items) {
        usort($items, "by_price");
        return $items;
    }
}

function by_price($a, $b) {
    return $a["price"] <=> $b["price"];
}

function checksum($items) {
    $sum = 0;
    for ($round = 0; $round < 60; $round++) {
        foreach ($items as $item)
            $sum = ($sum * 31 + $item["price"]) % 1000003;
    }
    return $sum;
}

function render($items) {
    $page = "";
    foreach ($items as $item)
        $page .= "<li>" . htmlspecialchars($item["name"]) . number_format($item["price"], 2);
    return $page;
}

function serve() {
    $catalogue = new Catalogue;
    $items = $catalogue->rank($catalogue->load(5000));
    return checksum($items) . strlen(render($items));
}

$profiler = new ExcimerProfiler;
$profiler->setEventType(EXCIMER_CPU);
$profiler->setPeriod(0.001);
$profiler->start();
for ($i = 0; $i < $_GET["rounds"]; $i++)
    serve();
$profiler->stop();
echo $profiler->getLog()->formatCollapsed();
