//! A cache of rendered pages, each labelled with what it shows: `cargo run --example pages`.

use std::{cell::Cell, convert::Infallible};

use slotwise::{Cache, Item};

/// Each product's number and its seller's.
const CATALOGUE: [(u32, u32); 3] = [(1, 70), (2, 70), (3, 80)];

fn main() {
    let pages = Cache::<String>::builder().max_memory(64 << 20, |_, page| page.capacity()).build();
    let renders = Cell::new(0);
    let visit = |product: u32| {
        let page = pages.try_get_or_insert_item_with(("page", product), || {
            let found = CATALOGUE.into_iter().find(|&(number, _)| number == product);
            // Only the loader knows the seller, so it is the loader that gives the labels.
            Ok::<_, Infallible>(found.map(|(_, seller)| {
                renders.set(renders.get() + 1);
                let page = format!("<h1>Product {product}, sold by {seller}</h1>");
                Item::new(page).label(("product", product)).label(("seller", seller))
            }))
        });
        println!("{}", page.ok().flatten().unwrap_or("404".into()));
    };

    [1, 2, 3, 1, 4].into_iter().for_each(visit);
    assert_eq!(renders.get(), 3);

    // A seller changes its name, and then a product its price.
    assert_eq!(pages.invalidate_label(("seller", 70)), 2);
    assert_eq!(pages.invalidate_label(("product", 1)), 0);
    [1, 2, 3].into_iter().for_each(visit);
    assert_eq!(renders.get(), 5);
}

#[test]
fn a_change_renders_again_only_the_pages_that_show_it() {
    main();
}
