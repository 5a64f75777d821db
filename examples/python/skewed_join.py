"""Adds up orders by their customer's country: skewed_join.py ORDERS CUSTOMERS OUTPUT.

Both inputs are CSV: `customer,cents` and `customer,country`. However many of the orders one
customer has, the join shares them among the workers.
"""

import sys

import trimtab

order_files, customer_files, output = sys.argv[1:]
orders = trimtab.read_csv(order_files, types={"cents": int}).group_by("customer", values="cents")
customers = trimtab.read_csv(customer_files).group_by("customer", values="country")
joined = orders.join(customers, "left")
totals = joined.group_pairs(lambda row: (row[2] or "unknown", row[1]), sorted=True).sum()
totals.write_csv(output, columns=["country", "cents"])
