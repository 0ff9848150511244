use super::{Purpose, Ticket, TicketTable};
use crate::{
    Slot,
    key::{HashedKey, Position},
};

fn issue(table: &TicketTable, key: &str, purpose: Purpose) -> Ticket {
    let key = key.as_bytes();
    table.issue(HashedKey::from_parts(key, Position::new(Slot::of_bytes(key), 7)), purpose)
}

#[test]
fn a_table_is_two_words_until_it_is_used() {
    assert!(size_of::<TicketTable>() <= 2 * size_of::<usize>());
}

#[test]
fn voiding_reaches_every_slot_and_only_what_is_covered() {
    let table = TicketTable::default();
    let issue_all = |prefix, purpose| -> Vec<_> {
        (0..100).map(|number| issue(&table, &format!("{prefix}{number}"), purpose)).collect()
    };
    let groups = [
        issue_all("a", Purpose::Load),
        issue_all("a", Purpose::Watch),
        issue_all("b", Purpose::Load),
    ];
    let valid = || groups.each_ref().map(|all| all.iter().filter(|it| table.honours(it)).count());
    let all = Slot::FIRST..=Slot::LAST;
    table.void_slots(&all, |key, purpose| key.starts_with(b"a") && purpose == Purpose::Load);
    assert_eq!(valid(), [0, 100, 100]);
    table.void_slots(&all, |_, _| true);
    assert_eq!((valid(), table.len()), ([0; 3], 0));
}
