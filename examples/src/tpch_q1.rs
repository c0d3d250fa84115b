//! TPC-H's query 1: a summary of what has been shipped, by return flag and status.

use std::ops::Add;

use bobbin::{Context, Date, Decimal, Result};
use serde::{Deserialize, Serialize};

use crate::{Args, formats};

/// Of a Parquet file, only these columns are read.
#[derive(Clone, Serialize, Deserialize)]
struct LineItem {
    l_quantity: Decimal<2>,
    l_extendedprice: Decimal<2>,
    l_discount: Decimal<2>,
    l_tax: Decimal<2>,
    l_returnflag: char,
    l_linestatus: char,
    l_shipdate: Date,
}

#[derive(Clone, Serialize, Deserialize)]
struct Sums {
    quantity: Decimal<2>,
    price: Decimal<2>,
    discounted: Decimal<4>,
    charge: Decimal<6>,
    discount: Decimal<2>,
    count: u64,
}

impl Sums {
    fn of(item: &LineItem) -> Self {
        let discounted = item.l_extendedprice * (1 - item.l_discount);
        Self {
            quantity: item.l_quantity,
            price: item.l_extendedprice,
            discounted,
            charge: discounted * (1 + item.l_tax),
            discount: item.l_discount,
            count: 1,
        }
    }
}

impl Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            quantity: self.quantity + other.quantity,
            price: self.price + other.price,
            discounted: self.discounted + other.discounted,
            charge: self.charge + other.charge,
            discount: self.discount + other.discount,
            count: self.count + other.count,
        }
    }
}

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [lineitem] = args.texts();
    let mut groups = formats::read::<LineItem>(ctx, lineitem)?
        .with("1998-12-01".parse::<Date>()?.add_days(-90))
        .filter(|last, item| item.l_shipdate <= *last)
        .map(|item| ((item.l_returnflag, item.l_linestatus), Sums::of(&item)))
        .reduce_by_key(|a, b| a + b)
        .collect()?;
    groups.sort_by_key(|(key, _)| *key);
    for ((flag, status), sums) in groups {
        let Sums { quantity, price, discounted, charge, discount, count } = sums;
        let means = [quantity, price, discount].map(|sum| sum.divided_by::<6>(count).to_string());
        let means = means.join(" ");
        println!("{flag} {status} {quantity} {price} {discounted} {charge} {means} {count}");
    }
    Ok(())
}
