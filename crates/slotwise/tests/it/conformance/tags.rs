//! Calls on all the keys of a hash tag.

use slotwise::{ErrorKind, Result, Slot, Tag};

use super::{Setup, failure, sorted};

on_any_slots!(
    a_tag_is_listed_and_invalidated_alone,
    a_tag_with_braces_stays_a_group,
    a_tag_transaction_lists_and_changes_its_group,
);

fn a_tag_is_listed_and_invalidated_alone(setup: Setup) -> Result<()> {
    let it = setup.build();
    let neighbour = (0u32..).find(|n| Slot::of(n) == Slot::of("t")).unwrap();
    let bystanders = [Tag(neighbour).key("a").to_vec(), b"t".to_vec()];
    it.insert_many(vec![("{t}a", 1), ("b{t}", 2)])?;
    it.insert_many(bystanders.iter().zip(3..).collect())?;
    assert_eq!(sorted(it.keys_of_tag("t")?), ["b{t}", "{t}a"]);
    assert_eq!([it.invalidate_tag("t")?, it.invalidate_tag("t")?], [2, 0]);
    assert_eq!(it.get_many(&["{t}a", "b{t}"])?, [None, None]);
    assert_eq!(it.get_many(&bystanders)?, [Some(3), Some(4)]);
    Ok(())
}

fn a_tag_with_braces_stays_a_group(setup: Setup) -> Result<()> {
    let it = setup.build();
    let tags = ["", "}", "a}b", "a", "*"];
    for tag in tags {
        it.insert_many(vec![(Tag(tag).key("x"), 1), (Tag(tag).key("y"), 2)])?;
    }
    for tag in tags.into_iter().rev() {
        assert_eq!(it.invalidate_tag(tag)?, 2, "tag {tag:?}");
    }
    Ok(())
}

fn a_tag_transaction_lists_and_changes_its_group(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_many(vec![("{t}a", 1), ("{t}b", 2), ("{u}a", 3)])?;
    it.tag_transaction("t", |tx| {
        let count = tx.keys().len() as u64;
        tx.remove("{t}a")?;
        tx.insert("{t}count", count)
    })?;
    assert_eq!(sorted(it.read_tag_transaction("t", |tx| Ok(tx.keys()))?), ["{t}b", "{t}count"]);
    assert_eq!(it.get("{t}count")?, Some(2));
    let straying = it.tag_transaction("t", |tx| tx.remove("{u}a"));
    assert_eq!(failure(straying), Some(ErrorKind::UndeclaredKey));
    Ok(())
}
