use super::*;
use crate::facts::InstallId;

fn disk(path: &str, gib: u64, serial: &str) -> Disk {
    Disk {
        path: path.into(),
        links: vec![format!("/dev/disk/by-path/pci-{serial}")],
        bytes: gib << 30,
        serial: serial.into(),
        contents: Contents::Blank,
        ..Disk::default()
    }
}

#[test]
fn without_a_hint_usb_removable_read_only_virtual_multipath_and_tiny_disks_are_skipped() {
    let disks = [
        Disk { transport: "usb".into(), ..disk("/dev/sda", 8, "a") },
        Disk { removable: true, ..disk("/dev/sdb", 8, "b") },
        Disk { read_only: true, ..disk("/dev/sdc", 8, "c") },
        Disk { virtual_media: true, ..disk("/dev/sdg", 8, "g") },
        Disk { multipath: true, ..disk("/dev/sdh", 8, "h") },
        disk("/dev/sdd", 3, "d"),
        disk("/dev/sde", 4000, "e"),
        disk("/dev/sdf", 200, "f"),
    ];
    assert_eq!(choose(&disks, None).unwrap().serial, "f");
    assert!(matches!(choose(&disks[..6], None), Err(NoDisk::NoneSuitable { .. })));
}

#[test]
fn swapped_device_names_give_the_same_disk() {
    let first = [disk("/dev/sda", 8, "a"), disk("/dev/sdb", 8, "b")];
    let second = [disk("/dev/sda", 8, "b"), disk("/dev/sdb", 8, "a")];
    assert_eq!(choose(&first, None).unwrap().serial, choose(&second, None).unwrap().serial);
}

#[test]
fn a_hint_must_match_exactly_one_disk() {
    let disks = [
        disk("/dev/sda", 8, "twin"),
        disk("/dev/sdb", 8, "twin"),
        Disk { wwn: "naa.5000C5".into(), ..disk("/dev/sdc", 8, "") },
    ];
    let by = |hint| choose(&disks, Some(&hint)).map(|disk| disk.path.as_str());
    assert!(matches!(by(DiskHint::serial("twin")), Err(NoDisk::HintMatchesSeveral { .. })));
    assert!(matches!(by(DiskHint::serial("")), Err(NoDisk::HintMatchesNone { .. })));
    assert_eq!(by(DiskHint::wwn("0x5000c5")), Ok("/dev/sdc"));
    assert_eq!(by(DiskHint::path("/dev/sdb")), Ok("/dev/sdb"));
}

#[test]
fn a_failed_probe_or_a_used_neighbour_is_not_blank() {
    let target = disk("/dev/sda", 8, "a");
    let stick = Disk { transport: "usb".into(), contents: Contents::Used, ..disk("/dev/sdb", 8, "b") };
    let unreadable = Disk { contents: Contents::Unreadable, ..disk("/dev/sdc", 1, "c") };
    let disks = [target.clone(), stick.clone(), unreadable.clone()];
    assert_eq!(not_blank(&disks, &target, &[]), [&unreadable]);
    assert_eq!(not_blank(&disks[..2], &stick, &[]), [&stick]);
    assert_eq!(not_blank(&disks[..2], &target, &disks[1..2]), [&stick]);
}

fn server() -> Vec<Disk> {
    let ssd = |path, gib, serial| Disk { model: "Samsung SSD  870".into(), ..disk(path, gib, serial) };
    vec![
        Disk { transport: "usb".into(), ..ssd("/dev/sda", 100, "stick") },
        ssd("/dev/sdb", 447, "b"),
        ssd("/dev/sdc", 447, "a"),
        ssd("/dev/sdd", 894, "big"),
        Disk { rotational: true, model: "ST4000".into(), ..disk("/dev/sde", 3726, "spindle") },
        disk("/dev/sdf", 2, "module"),
    ]
}

fn model(model: &str) -> DiskHint {
    DiskHint { model: Some(model.into()), ..DiskHint::default() }
}

fn serial_or_error(disks: &[Disk], hint: &DiskHint, recorded: Option<&Disk>) -> String {
    target(disks, Some(hint), recorded).map_or_else(|error| error.to_string(), |disk| disk.serial.clone())
}

#[test]
fn every_part_of_a_description_must_hold() {
    let by = |hint: DiskHint| serial_or_error(&server(), &hint, None);
    assert_eq!(by(DiskHint { size: "960GB".parse().ok(), ..model("samsung_ssd 870") }), "big");
    assert_eq!(by(DiskHint { rotational: Some(true), ..DiskHint::default() }), "spindle");
    let none = by(DiskHint { rotational: Some(true), ..model("Samsung") });
    assert!(none.starts_with("no fixed, writable disk has model \"Samsung\" and rotational = true;"), "{none}");
    assert!(none.contains("[model \"ST4000\", rotational]"), "{none}");
    assert!(by(DiskHint { size: "1TB".parse().ok(), ..DiskHint::serial("a") }).starts_with("no disk has serial"));
    assert!(by(model("Samsung")).contains("matches several disks"));
}

#[test]
fn a_usb_disk_can_be_named_but_not_described() {
    let size = "100GiB".parse().ok();
    let by = |hint: DiskHint| serial_or_error(&server(), &DiskHint { size: size.clone(), ..hint }, None);
    assert_eq!(by(DiskHint::serial("stick")), "stick");
    assert!(by(model("Samsung")).contains("USB]"));
}

#[test]
fn a_pick_does_not_depend_on_device_names_and_passes_over_tiny_disks() {
    let solid = |pick| DiskHint { rotational: Some(false), pick: Some(pick), ..DiskHint::default() };
    let mut disks = server();
    assert_eq!(serial_or_error(&disks, &solid(Pick::Smallest), None), "a");
    assert_eq!(serial_or_error(&disks, &solid(Pick::Largest), None), "big");
    disks.iter_mut().for_each(|disk| disk.links.clear());
    assert_eq!(serial_or_error(&disks, &solid(Pick::Smallest), None), "a");
}

#[test]
fn the_last_install_settles_a_description_that_it_fits() {
    let mut disks = server();
    let recorded = Disk { path: "/dev/sdz".into(), ..disks[3].clone() };
    let smallest = DiskHint { pick: Some(Pick::Smallest), ..model("Samsung") };
    assert_eq!(serial_or_error(&disks, &model("Samsung"), Some(&recorded)), "big");
    assert_eq!(serial_or_error(&disks, &smallest, Some(&recorded)), "big");
    assert_eq!(serial_or_error(&disks, &model("ST4000"), Some(&recorded)), "spindle");
    assert_eq!(serial_or_error(&disks, &DiskHint::serial("b"), Some(&recorded)), "b");
    disks[3].install_id = Some(InstallId(1));
    assert_eq!(serial_or_error(&disks, &smallest, None), "big");

    disks.remove(3);
    assert_eq!(serial_or_error(&disks, &smallest, Some(&recorded)), "a");
    disks[2].contents = Contents::Used;
    assert!(serial_or_error(&disks, &smallest, Some(&recorded)).contains("no blank disk takes its place"));
}

#[test]
fn each_entry_of_wipe_disks_fits_exactly_one_disk() {
    let disks = server();
    let by = |hints: &[DiskHint]| to_wipe(&disks, hints, &disks[1]).map_err(|error| error.to_string());
    let target_and_spindle_twice = [DiskHint::serial("b"), model("ST4000"), DiskHint::path("/dev/sde")];
    assert_eq!(by(&target_and_spindle_twice).unwrap(), disks[4..5]);
    assert!(by(&[model("ST4000"), model("WD")]).unwrap_err().ends_with("correct its `wipe_disks` key"));
    let twin_of_target = DiskHint { size: "480GB".parse().ok(), ..DiskHint::default() };
    assert!(by(&[twin_of_target]).unwrap_err().contains("matches several disks"));
}
