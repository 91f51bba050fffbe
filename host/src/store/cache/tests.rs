use std::cell::Cell;
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use wmk_analysis::error::Error;

use super::*;

fn empty_cache() -> (tempfile::TempDir, Cache) {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(&Home::at(folder.path().join("home")));
    (folder, cache)
}

fn key(number: u32) -> Key {
    Key::new(Kind::Variant, "net", &number)
}

fn publish(cache: &Cache, number: u32) {
    let entry = cache.open(key(number)).unwrap();
    fs::write(entry.path().join("file"), [0; 10_000]).unwrap();
    entry.publish(&number).unwrap();
}

#[test]
fn a_file_of_the_same_size_and_time_has_its_own_digest() {
    let (folder, cache) = empty_cache();
    let path = folder.path().join("model");
    let mut contents = vec![0; 3 << 20];
    for change in 0..2 {
        // No glimpse sees this byte.
        contents[5000] = change;
        fs::write(&path, &contents).unwrap();
        File::options().write(true).open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        std::thread::sleep(Duration::from_millis(2100));
        assert_eq!(cache.digest(&path).unwrap(), fetch::sha256(&*contents).unwrap());
    }
    assert_eq!(cache.list().len(), if cfg!(unix) { 2 } else { 0 });
}

#[test]
fn files_are_made_once_and_again_when_one_is_damaged() {
    let (_folder, cache) = empty_cache();
    let made = Cell::new(0);
    let get = || {
        let make = |folder: &Path| {
            made.set(made.get() + 1);
            fs::write(folder.join("file"), "whole").map_err(|error| Error::unwritable(folder, error))
        };
        cache.files(key(1), make).unwrap().0.join("file")
    };
    assert_eq!((get(), made.get()), (get(), 1));
    for (damage, count) in [("", 2), ("holes", 3)] {
        fs::write(get(), damage).unwrap();
        assert_eq!((fs::read_to_string(get()).unwrap(), made.get()), ("whole".to_owned(), count));
    }
}

#[test]
fn a_failure_is_never_kept() {
    let (_folder, cache) = empty_cache();
    let fail = |folder: &Path| fs::write(folder.join("half"), "").map_or(Ok(()), |()| Err(Error::failed("no room")));
    assert!(cache.files(key(1), fail).is_err());
    assert!(cache.existing_files(key(1)).is_none());
    assert_eq!(cache.answer(&key(2), || Err::<u32, _>("no memory")), Err("no memory"));
    assert_eq!([7, 8].map(|it| cache.answer(&key(2), || Ok::<_, ()>(it))), [Ok(7), Ok(7)]);
}

#[test]
fn what_was_used_longest_ago_goes_first_but_never_what_is_in_use() {
    let (_folder, cache) = empty_cache();
    for number in [1, 2, 3, 4] {
        publish(&cache, number);
        std::thread::sleep(Duration::from_millis(20));
    }
    cache.existing_files(key(1)).unwrap();
    std::thread::sleep(Duration::from_millis(20));
    drop(cache.open(key(2)).unwrap());
    let kept = || Vec::from_iter(cache.list().into_iter().map(|entry| entry.key));
    cache.evict_to(35_000);
    assert_eq!(kept(), [2, 1, 4].map(|number| key(number).name));
    assert_eq!(cache.clear().len(), 2);
    assert_eq!(kept(), [key(1).name]);
}
