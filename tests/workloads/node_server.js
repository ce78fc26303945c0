// An HTTP server on loopback with three costly steps. It prints its port, and ends with its input.
"use strict";
const http = require("node:http");

function buildOrders(count) {
    const orders = [];
    for (let i = 0; i < count; i++)
        orders.push({ id: i, total: Math.imul(i, 7919) % 1009 });
    return orders;
}

function rankOrders(orders) {
    for (let i = 1; i < orders.length; i++) {
        const order = orders[i];
        let at = i;
        for (; at > 0 && orders[at - 1].total > order.total; at--)
            orders[at] = orders[at - 1];
        orders[at] = order;
    }
    return orders;
}

function renderOrders(orders) {
    return Buffer.from(JSON.stringify(orders));
}

function checksum(bytes) {
    let sum = 0;
    for (let round = 0; round < 8; round++) {
        for (let i = 0; i < bytes.length; i++)
            sum = (sum * 31 + bytes[i]) % 65521;
    }
    return sum;
}

function handleRequest(request, response) {
    const body = renderOrders(rankOrders(buildOrders(1000)));
    response.setHeader("ETag", checksum(body));
    response.end(body);
}

const server = http.createServer(handleRequest);
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
process.stdin.on("end", () => process.exit()).resume();
