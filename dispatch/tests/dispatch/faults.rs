//! Faults known from other libraries' kernel selection and tuning caches.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, thread};

use einfold_dispatch::{Accept, Basis, Error, Stamp, Table};

use crate::*;

fn table_of(stamp: &Stamp, rows: &[Measurement]) -> Table {
    let mut table = Table::new();
    table.insert("f32", stamp, rows).unwrap();
    table
}

#[test]
fn stored_winners_are_names_and_a_bad_one_spoils_only_its_size() {
    let timings = [([8], "a", 1.0), ([8], "b", 2.0), ([64], "gone", 1.0), ([64], "a", 9.0), ([64], "b", 5.0)];
    let table: Table = table_of(&Stamp::new(1), &rows(&timings)).to_string().parse().unwrap();
    for order in [["a", "b"], ["b", "a"]] {
        let rows = table.rows("f32", &Stamp::new(1), Accept::Same).unwrap();
        let library = MatchingLibrary::new(order.map(Kernel::new).into(), rows).unwrap();
        assert_eq!([best(&library, &[8]), best(&library, &[64])], [Some("a"), Some("b")]);
        assert_eq!(library.unknown(), ["gone"]);
    }
}

#[test]
fn a_stale_or_foreign_table_is_set_aside_with_the_field_that_differs() {
    let (here, timings) = (Stamp::host("1.2"), rows(&[([8], "a", 1.0)]));
    for (field, is_hardware) in [("kernels", false), ("timing", false), ("isa", true), ("device", true)] {
        let folder = tempfile::tempdir().unwrap();
        let (path, there) = (folder.path().join("table"), here.clone().with(field, "other"));
        table_of(&there, &timings).save(&path).unwrap();
        let table = Table::open(&path).unwrap();
        assert_eq!(table.sections()[0].rows().unwrap(), timings);
        assert_says(table.rows("f32", &here, Accept::Same).unwrap_err(), &format!("`{field}` is \"other\" there"));
        assert_eq!(table.rows("f32", &here, Accept::OtherHardware).is_ok(), is_hardware);
        assert_eq!(table.rows("f32", &here, Accept::Any).unwrap(), timings);

        table_of(&here, &rows(&[([8], "a", 7.0)])).save(&path).unwrap();
        assert_eq!(Table::open(&path).unwrap().rows("f32", &there, Accept::Same).unwrap(), timings);
    }
}

#[test]
fn an_empty_cut_or_garbled_file_is_a_typed_error_and_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (path, table) =
        (folder.path().join("table"), table_of(&Stamp::new(1), &rows(&[([8], "é", 1.0), ([9], "b", 1.0)])));
    let whole = table.to_string().into_bytes();
    let garbled = whole.iter().map(|&byte| if byte == b'9' { 0xff } else { byte }).collect();
    for bytes in (0..whole.len() - 1).map(|length| whole[..length].to_vec()).chain([garbled]) {
        fs::write(&path, &bytes).unwrap();
        assert!(matches!(Table::open(&path), Err(Error::Damaged { .. })));
        assert!(bytes.is_empty() || matches!(table.save(&path), Err(Error::Damaged { .. })));
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
    assert_says(Table::open(&path).unwrap_err(), "line 7: it is not UTF-8");
}

#[test]
fn concurrent_saves_keep_every_row_and_a_reader_never_sees_half_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, stamp, done) = (&folder.path().join("table"), &Stamp::new(1), AtomicBool::new(false));
    let count = || Table::open(path).unwrap().rows("f32", stamp, Accept::Same).unwrap().len();
    table_of(stamp, &[]).save(path).unwrap();
    let write = |writer| (0..5).try_for_each(|size| table_of(stamp, &rows(&[([writer, size], "a", 1.0)])).save(path));
    thread::scope(|scope| {
        scope
            .spawn(|| assert!(std::iter::repeat_with(count).take_while(|_| !done.load(Ordering::Relaxed)).is_sorted()));
        let results = [0, 1, 2, 3].map(|writer| scope.spawn(move || write(writer))).map(|it| it.join());
        done.store(true, Ordering::Relaxed);
        assert!(results.iter().all(|it| matches!(it, Ok(Ok(())))));
    });
    assert_eq!((count(), fs::read_dir(&folder).unwrap().count()), (20, 1));
}

#[test]
fn a_long_request_does_the_work_of_a_short_one_and_is_not_changed_by_it() {
    struct Asked<'a>(Kernel, &'a AtomicUsize);
    impl Solution for Asked<'_> {
        fn name(&self) -> &str {
            &self.0.name
        }

        fn applies(&self, _: &[usize]) -> bool {
            self.1.fetch_add(1, Ordering::Relaxed);
            true
        }
    }

    let (kernels, questions) = (Kernel::tiled(), AtomicUsize::new(0));
    let rows = measure_all(&kernels, &random_sizes(100, 500.0, 1));
    let library = MatchingLibrary::new(kernels.into_iter().map(|it| Asked(it, &questions)).collect(), rows).unwrap();
    let ask = |count| (names(&library.top(&[50, 60, 70], count).matches), questions.swap(0, Ordering::Relaxed));
    let (long, short) = (ask(100), ask(1));
    assert_eq!((long.0.len(), &long.0[..1], long.1, short.1), (7, &short.0[..], 7, 7));
    assert_eq!(thread::scope(|scope| scope.spawn(|| ask(100)).join().unwrap()), long);
}

#[test]
fn skinny_and_long_sizes_get_their_kernel_even_at_the_tail() {
    let kernels = Kernel::tiled();
    let skinny = |seed| random_sizes(80, 12.0, seed).into_iter().map(|[m, k, n]| [m, 80_000 * k, n]);
    let sizes = |seed| random_sizes(150, 2000.0, seed).into_iter().chain(skinny(seed)).collect::<Vec<_>>();
    let mut rows = measure_all(&kernels, &sizes(1));
    let library = MatchingLibrary::new(kernels.clone(), rows.clone()).unwrap();
    assert!(*slowdowns(&library, &sizes(2)).last().unwrap() < 1.15);

    // Splitting the sum costs a start and is slow for each product, but wastes no lanes.
    rows.extend(
        sizes(1).iter().map(|&[m, k, n]| Measurement::new([m, k, n], "split", 1e-6 + 4e-10 * (m * k * n) as f64)),
    );
    let library = MatchingLibrary::new([kernels, vec![Kernel::new("split")]].concat(), rows).unwrap();
    assert_eq!([best(&library, &[2, 999_999, 2]), best(&library, &[1024; 3])], [Some("split"), Some("16x6")]);
}

#[test]
fn equal_sizes_of_two_types_stay_apart_and_a_choice_says_what_it_rests_on() {
    let (stamp, mut table) = (Stamp::new(1), Table::new());
    table.insert("f32", &stamp, &rows(&[([8], "a", 1.0), ([8], "b", 2.0)])).unwrap();
    table.insert("f32 with bias", &stamp, &rows(&[([8], "a", 4.0), ([8], "b", 3.0)])).unwrap();
    let kernels = vec![Kernel::needing("a", 2), Kernel::needing("b", 2), Kernel::new("plain")];
    for (problem, winner) in [("f32", "a"), ("f32 with bias", "b")] {
        let library =
            MatchingLibrary::new(kernels.clone(), table.rows(problem, &stamp, Accept::Same).unwrap()).unwrap();
        let found = [8, 10, 9].map(|size| library.best(&[size]).map(|it| (it.solution.name(), it.basis)).unwrap());
        assert_eq!(found, [(winner, Basis::Exact), (winner, Basis::Estimate), ("plain", Basis::Fallback)]);
    }
}

#[test]
fn a_forced_solution_is_given_or_named_in_an_error() {
    let kernels = vec![Kernel::new("fast"), Kernel::needing("slow", 4)];
    let library = MatchingLibrary::new(kernels, rows(&[([8], "fast", 1.0), ([8], "slow", 9.0)])).unwrap();
    assert_eq!(library.force("slow", &[8]).unwrap().solution.name, "slow");
    assert_says(library.force("slow", &[7]).unwrap_err(), "`slow` does not apply to [7]");
    assert_says(library.force("17", &[8]).unwrap_err(), "`17` is not in the library");
}

#[test]
fn a_winner_that_cannot_run_a_nearby_size_is_not_chosen_for_it() {
    let timings = rows(&[([8], "fours", 1.0), ([8], "plain", 9.0)]);
    let library =
        MatchingLibrary::new(vec![Kernel::needing("fours", 4), Kernel::new("plain")], timings.clone()).unwrap();
    assert_eq!([best(&library, &[8]), best(&library, &[7])], [Some("fours"), Some("plain")]);
    assert_eq!(best(&MatchingLibrary::new(vec![Kernel::needing("fours", 4)], timings).unwrap(), &[7]), None);
}
