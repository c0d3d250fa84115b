//! Converts TPC-H's lineitem table among CSV, JSON Lines and Parquet.

use bobbin::{Context, Date, Decimal, Result};
use serde::{Deserialize, Serialize};

use crate::{Args, formats};

#[derive(Clone, Serialize, Deserialize)]
struct LineItem {
    l_orderkey: i64,
    l_partkey: i64,
    l_suppkey: i64,
    l_linenumber: i32,
    l_quantity: Decimal<2>,
    l_extendedprice: Decimal<2>,
    l_discount: Decimal<2>,
    l_tax: Decimal<2>,
    l_returnflag: String,
    l_linestatus: String,
    l_shipdate: Date,
    l_commitdate: Date,
    l_receiptdate: Date,
    l_shipinstruct: String,
    l_shipmode: String,
    l_comment: String,
}

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [input, output] = args.texts();
    let rows = ctx.accumulator::<u64>();
    let items = formats::read::<LineItem>(ctx, input)?;
    let counted = items.with(rows.clone()).map(|rows, item| {
        rows.add(1);
        item
    });
    formats::save(&counted, output)?;
    println!("rows {}", rows.value());
    Ok(())
}
