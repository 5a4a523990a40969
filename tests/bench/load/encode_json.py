"""Encodes JSON until it is killed, both in C and, when indenting, in Python."""

import json

ORDERS = [
    {"id": i, "buyer": f"buyer-{i}", "lines": [{"sku": j, "price": j / 7} for j in range(8)]}
    for i in range(200)
]

while True:
    for _ in range(5):
        json.dumps(ORDERS)
    json.dumps(ORDERS, indent=2)
