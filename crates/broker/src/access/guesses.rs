//! The wrong logins of the last minute, and how long they make the next answer wait.
//!
//! A right password waits as long as a wrong one would have. Otherwise a guesser would take silence for a refusal, and
//! go on at once over another connection.

use crate::keys::Map;
use sha2::{Digest as _, Sha256};
use std::mem;
use std::net::IpAddr;

/// How many passwords an address may get wrong for one name before the answers are spaced.
const FREE_GUESSES: u32 = 5;
/// The same for how many names it may get a password wrong.
const FREE_NAMES: u32 = 64;
const SPACING_US: u64 = 1_000_000;
/// Celery gives a connection 4 s, and the Java client gives a login 5 s.
const WAIT_US_MAX: u64 = 3_000_000;
/// A tally starts again after this long without an addition.
const MEMORY_US: u64 = 60_000_000;
/// A program with an outdated password sends that one again and again, which is not guessing.
const WRONG_PASSWORDS_KEPT: usize = 4;
/// Each table holds up to twice this.
const GENERATION_ENTRIES: usize = 8192;

type Digest = [u8; 16];

#[derive(Default)]
pub(crate) struct Guesses {
    /// By address and name, whether or not a user has that name.
    pairs: Table<Pair>,
    /// By address: the names that it has failed with.
    names: Table<Tally>,
    /// The pairs of address and name that have logged in.
    familiar: Table<()>,
}

#[derive(Default)]
struct Pair {
    failures: Tally,
    /// The failures whose password was new.
    guesses: Tally,
    /// Newest first.
    wrong_passwords: [Digest; WRONG_PASSWORDS_KEPT],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Ruling {
    pub answer_at: u64,
    /// Too many logins wait already. This one is refused, whatever its password.
    pub is_crowded_out: bool,
}

impl Guesses {
    /// Notes a login, and says when to answer it. Times are on the monotonic clock.
    pub(super) fn rule(&mut self, now: u64, address: IpAddr, name: &str, password: &[u8], is_right: bool) -> Ruling {
        let address = address.to_canonical();
        let source = digest(&network(address), &[]);
        let key = digest(&source, name.as_bytes());
        let is_familiar = self.familiar.get(key).is_some();
        let latest = now + WAIT_US_MAX;

        let mut answer_at = now;
        if let Some(Pair { guesses, .. }) = self.pairs.get(key) {
            answer_at = guesses.take_turn(now, FREE_GUESSES);
            // Where the user may share the guesser's address, as behind a proxy, a refusal would lock the user out.
            if answer_at > latest && !is_familiar && !address.is_loopback() {
                guesses.add(now);
                return Ruling { answer_at: latest, is_crowded_out: true };
            }
        }
        if let Some(names) = self.names.get(source).filter(|_| !is_familiar) {
            answer_at = answer_at.max(names.take_turn(now, FREE_NAMES));
        }

        if is_right {
            self.familiar.get_or_default(key);
        } else {
            let (pair, password) = (self.pairs.get_or_default(key), digest(&key, password));
            if pair.failures.count(now) == 0 {
                self.names.get_or_default(source).add(now);
            }
            if !pair.wrong_passwords.contains(&password) {
                pair.wrong_passwords.rotate_right(1);
                pair.wrong_passwords[0] = password;
                pair.guesses.add(now);
            } else if pair.failures.count(now) >= FREE_GUESSES {
                answer_at = answer_at.max(now + SPACING_US);
            }
            pair.failures.add(now);
        }
        Ruling { answer_at: answer_at.min(latest), is_crowded_out: false }
    }
}

/// One IPv6 host is usually given a whole /64.
fn network(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets()[..8].into(),
    }
}

fn digest(scope: &[u8], text: &[u8]) -> Digest {
    *Sha256::new_with_prefix(scope).chain_update(text).finalize().first_chunk().expect("it has 32 bytes")
}

/// A count of failures, and the line of logins that wait because of them.
#[derive(Default)]
struct Tally {
    count: u32,
    added_at: u64,
    /// When the last login in the line is answered.
    last_turn: u64,
}

impl Tally {
    fn count(&self, now: u64) -> u32 {
        if now - self.added_at < MEMORY_US { self.count } else { 0 }
    }

    fn add(&mut self, now: u64) {
        (self.count, self.added_at) = (self.count(now).saturating_add(1), now);
    }

    /// When a login that comes now has its turn. One that would wait too long for that does not join the line.
    fn take_turn(&mut self, now: u64, free: u32) -> u64 {
        let turn = if self.count(now) < free { now } else { now.max(self.last_turn + SPACING_US) };
        if turn <= now + WAIT_US_MAX {
            self.last_turn = turn;
        }
        turn
    }
}

/// When it is full, it forgets the half that has gone unused for longest.
#[derive(Default)]
struct Table<T> {
    young: Map<Digest, T>,
    old: Map<Digest, T>,
}

impl<T: Default> Table<T> {
    fn get(&mut self, key: Digest) -> Option<&mut T> {
        (self.young.contains_key(&key) || self.old.contains_key(&key)).then(|| self.get_or_default(key))
    }

    fn get_or_default(&mut self, key: Digest) -> &mut T {
        let earlier = self.old.swap_remove(&key);
        if self.young.len() == GENERATION_ENTRIES && !self.young.contains_key(&key) {
            self.old = mem::take(&mut self.young);
        }
        self.young.entry(key).or_insert_with(|| earlier.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000;
    const AT_ONCE: Option<u64> = Some(0);

    #[derive(Default)]
    struct Door {
        guesses: Guesses,
        now: u64,
        tries: u32,
    }

    impl Door {
        /// The seconds until the answer, or `None` if the password does not count.
        fn offer(&mut self, address: &str, name: &str, password: &str) -> Option<u64> {
            let (address, is_right) = (address.parse().unwrap(), password == "right");
            let ruling = self.guesses.rule(self.now, address, name, password.as_bytes(), is_right);
            (!ruling.is_crowded_out).then_some((ruling.answer_at - self.now) / SECOND)
        }

        /// Different wrong passwords, all at once.
        fn guess(&mut self, address: &str, name: &str, count: usize) -> Vec<Option<u64>> {
            let mut guess = |_| {
                self.tries += 1;
                self.offer(address, name, &self.tries.to_string())
            };
            (0..count).map(&mut guess).collect()
        }
    }

    #[test]
    fn a_guesser_with_any_number_of_connections_gets_one_answer_a_second() {
        let mut door = Door::default();
        assert_eq!(door.guess("192.0.2.1", "ann", 5), [AT_ONCE; 5]);
        assert_eq!(door.guess("192.0.2.1", "ann", 5), [Some(1), Some(2), Some(3), None, None]);
        for _ in 0..200 {
            door.now += SECOND;
            assert_eq!(door.guess("192.0.2.1", "ann", 50).into_iter().flatten().count(), 1);
        }
    }

    #[test]
    fn the_wait_does_not_tell_whether_the_password_is_right() {
        for (address, earlier) in ["192.0.2.1", "127.0.0.1"].into_iter().flat_map(|it| (0..12).map(move |n| (it, n))) {
            let [right, wrong] = ["right", "wrong"].map(|password| {
                let mut door = Door::default();
                door.guess(address, "ann", earlier);
                door.offer(address, "ann", password)
            });
            assert_eq!(right, wrong, "after {earlier} guesses from {address}");
        }
    }

    #[test]
    fn another_address_or_another_name_does_not_wait() {
        let mut door = Door::default();
        door.guess("192.0.2.1", "ann", 1000);
        assert_eq!(door.offer("192.0.2.2", "ann", "right"), AT_ONCE);
        assert_eq!(door.offer("192.0.2.1", "bob", "right"), AT_ONCE);
    }

    #[test]
    fn a_user_who_shares_the_guessers_address_waits_but_gets_in() {
        let mut door = Door::default();
        door.offer("192.0.2.1", "ann", "right");
        for address in ["192.0.2.1", "127.0.0.1", "::1"] {
            door.guess(address, "ann", 1000);
            assert_eq!(door.offer(address, "ann", "right"), Some(3));
            assert_eq!(door.guess(address, "ann", 1), [Some(3)], "her login earns the guesser nothing");
        }
    }

    #[test]
    fn an_outdated_password_is_slowed_and_the_new_one_beside_it_is_not() {
        let mut door = Door::default();
        let waits: Vec<_> = (0..100).map(|_| door.offer("192.0.2.1", "app", "outdated")).collect();
        assert_eq!((&waits[..5], &waits[5..]), (&[AT_ONCE; 5][..], &[Some(1); 95][..]));
        assert_eq!(door.offer("192.0.2.1", "app", "right"), AT_ONCE);
    }

    #[test]
    fn one_password_for_many_names_is_slowed_and_refuses_nobody() {
        let mut door = Door::default();
        door.offer("192.0.2.1", "ann", "right");
        let waits: Vec<_> = (0..100).map(|name| door.offer("192.0.2.1", &name.to_string(), "123456")).collect();
        assert_eq!(waits[63..68], [AT_ONCE, Some(1), Some(2), Some(3), Some(3)]);
        assert_eq!(door.offer("192.0.2.1", "ann", "right"), AT_ONCE);
        assert_eq!(door.offer("192.0.2.1", "bob", "right"), Some(3));
    }

    #[test]
    fn the_addresses_of_one_host_count_together() {
        let mut door = Door::default();
        for (first, second) in [("2001:db8::1", "2001:db8::2"), ("192.0.2.1", "::ffff:192.0.2.1")] {
            door.guess(first, "ann", 5);
            assert_eq!(door.guess(second, "ann", 1), [Some(1)]);
        }
        assert_eq!(door.guess("2001:db8:0:1::1", "ann", 1), [AT_ONCE]);
    }

    #[test]
    fn a_quiet_minute_forgives() {
        let mut door = Door::default();
        door.guess("192.0.2.1", "ann", 100);
        door.now += MEMORY_US;
        assert_eq!(door.guess("192.0.2.1", "ann", 6)[4..], [AT_ONCE, Some(1)]);
    }

    #[test]
    fn a_flood_of_names_takes_bounded_memory_and_does_not_clear_a_guesser_who_goes_on() {
        let mut door = Door::default();
        door.guess("192.0.2.1", "ann", 8);
        for name in 0..5 * GENERATION_ENTRIES {
            door.guess("192.0.2.1", &name.to_string(), 1);
            if name % 1000 == 0 {
                assert_eq!(door.guess("192.0.2.1", "ann", 1), [None]);
            }
        }
        let Table { young, old } = &door.guesses.pairs;
        assert!(young.len() + old.len() <= 2 * GENERATION_ENTRIES);
    }
}
