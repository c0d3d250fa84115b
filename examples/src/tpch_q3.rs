//! TPC-H's query 3: the ten most valuable orders of one market segment that have yet to ship.

use bobbin::{Context, Date, Decimal, Result};
use serde::{Deserialize, Serialize};

use crate::{Args, formats};

#[derive(Clone, Serialize, Deserialize)]
struct Customer {
    c_custkey: i64,
    c_mktsegment: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    o_orderkey: i64,
    o_custkey: i64,
    o_orderdate: Date,
    o_shippriority: i32,
}

#[derive(Clone, Serialize, Deserialize)]
struct LineItem {
    l_orderkey: i64,
    l_extendedprice: Decimal<2>,
    l_discount: Decimal<2>,
    l_shipdate: Date,
}

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [customer, orders, lineitem] = args.texts();
    let today: Date = "1995-03-15".parse()?;
    let builders = formats::read::<Customer>(ctx, customer)?
        .filter(|customer| customer.c_mktsegment == "BUILDING")
        .map(|customer| (customer.c_custkey, ()));
    let orders = formats::read::<Order>(ctx, orders)?
        .with(today)
        .filter(|today, order| order.o_orderdate < *today)
        .key_by(|order| order.o_custkey)
        .join(&builders)
        .map(|(_, (order, ()))| (order.o_orderkey, order));
    let top = formats::read::<LineItem>(ctx, lineitem)?
        .with(today)
        .filter(|today, item| item.l_shipdate > *today)
        .map(|item| (item.l_orderkey, item.l_extendedprice * (1 - item.l_discount)))
        .reduce_by_key(|a, b| a + b)
        .join(&orders)
        .map(|(key, (revenue, order))| (-revenue, order.o_orderdate, key, order.o_shippriority))
        .take_ordered(10)?;
    for (negated, date, key, priority) in top {
        println!("{key} {} {date} {priority}", -negated);
    }
    Ok(())
}
