//! Moves money between a customer's accounts on several threads: `cargo run --example transfer`.

use std::{error::Error, thread};

use slotwise::{Cache, Tag};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Both balances change, or neither does.
fn transfer(bank: &Cache<u64>, customer: u64, from: &str, to: &str, amount: u64) -> Result<()> {
    // One tag puts a customer's accounts in one slot, where they can share a transaction.
    let [from, to] = [from, to].map(|account| Tag(customer).key(account));
    bank.transaction(&[&from, &to], |tx| {
        let balance = *tx.get(&from)?.ok_or("no account to take from")?;
        tx.insert(&from, balance.checked_sub(amount).ok_or("not enough money")?)?;
        // An error here undoes the withdrawal.
        let balance = *tx.get(&to)?.ok_or("no account to pay into")?;
        tx.insert(&to, balance.checked_add(amount).ok_or("the account is full")?)?;
        Ok(())
    })
}

fn main() -> Result<()> {
    // Unbounded, since a balance must never be evicted.
    let bank = Cache::builder().build();
    let accounts = ["checking", "savings"].map(|account| Tag(7).key(account));
    bank.insert_many(accounts.iter().zip([1000, 0]))?;

    let save = || (0..100).filter(|_| transfer(&bank, 7, "checking", "savings", 3).is_ok()).count();
    let made: usize = thread::scope(|scope| {
        let savers = [(); 4].map(|()| scope.spawn(save));
        savers.into_iter().map(|saver| saver.join().expect("a saver panicked")).sum()
    });
    println!("{made} of 400 transfers of 3 went through");

    if let Err(error) = transfer(&bank, 7, "savings", "holiday", 500) {
        println!("refused: {error}");
    }
    let balances = bank.get_many(&accounts);
    println!("checking and savings: {balances:?}");
    assert_eq!(balances, [Some(1), Some(999)]);
    Ok(())
}

#[test]
fn no_money_is_made_or_lost() {
    main().unwrap();
}
