use super::*;

fn coreos(keys: &str) -> Folder {
    Folder::lab_and(format!("[profile.coreos]\ninstaller = 'ignition'\nimage = 'rescue'\n{keys}\n"))
}

#[test]
fn an_operators_file_is_checked_and_none_of_its_values_is_shown() {
    let with = |rest: &str| format!("{{\"ignition\": {{\"version\": \"3.3.0\"}},\n{rest}}}");
    for (text, words) in [
        ("variant: fcos\nversion: 1.5.0\n# hunter2".to_owned(), "Butane"),
        (r#"{"variant": "fcos", "version": "1.5.0"}"#.to_owned(), "Butane"),
        (String::new(), "not valid JSON"),
        (with("hunter2"), "not valid JSON at line 2, column 1"),
        ("[]".to_owned(), "no `ignition.version`"),
        (r#"{"ignition": {"version": "2.2.0"}}"#.to_owned(), "a spec before 3"),
        (r#"{"ignition": {"version": "3.4.0-experimental"}}"#.to_owned(), "a stable one"),
        (with(r#""storge": "hunter2""#), "has no key $.storge"),
        (with(r#""storage": {"files": [{"path": "/a", "mode": "hunter2"}]}"#), "wrong type, at line 2"),
    ] {
        let shown = coreos("ignition_files = 'own.ign'").write("conf.d/own.ign", text).refused(1, &[words]);
        assert!(!shown.contains("hunter2"), "{shown}");
    }
    coreos("ignition_files = 'absent.ign'").refused(1, &["cannot read"]);
    coreos("ignition_files = 'https://example.com/a.ign'").refused(1, &["does not fetch"]);
}

#[test]
fn a_file_from_windows_is_taken_without_its_byte_order_mark() {
    let text = r#"{"ignition": {"version": "3.5.0"}, "storage": {"files": [{"path": "/etc/ssh/ssh_host_rsa_key"}]}}"#;
    let folder = coreos("ignition_files = 'own.ign'\n[machine.core]\nmac = '02:00:00:00:00:01'\nprofile = 'coreos'");
    let config = folder.write("conf.d/own.ign", utf16(text, u16::to_le_bytes)).load().unwrap();
    let file = &profile(&config, "core").ignition_files[0];
    assert_eq!((&*file.text, file.first_reader, file.has_host_keys), (text, 20, true));
}

#[test]
fn what_coreos_cannot_do_is_an_error() {
    let beside_root = |others: &str| format!("partitions = [{{ mount = '/', size = 'rest' }}, {others}]");
    for (keys, words) in [
        ("lvm = true".to_owned(), "no logical volumes"),
        (beside_root("{ mount = '/data', size = '1GiB' }"), "adds only swap"),
        (beside_root("{ mount = '/home', size = '1GiB' }, { mount = '/var/home', size = '1GiB' }"), "one folder"),
        ("partitions = { mount = '/', size = 'rest', filesystem = 'ext4' }".to_owned(), "as xfs"),
        ("partitions = { mount = '/', size = '20GiB' }".to_owned(), "grows a root"),
        ("partitions = [{ mount = '/', size = '4GiB' }, { mount = '/var', size = 'rest' }]".to_owned(), "8 GiB"),
        ("files = { path = '/usr/bin/tool', content = '' }".to_owned(), "writable"),
        ("files = { path = '/variable', content = '' }".to_owned(), "writable"),
        ("files = { path = '/usr/local/bin/tool', content = '', mode = '4755' }".to_owned(), "set-id"),
        ("packages = '@development'".to_owned(), "no groups"),
        ("kernel_args = 'coreos.inst.install_dev=/dev/sda'".to_owned(), "are taken"),
    ] {
        coreos(&keys).refused(1, &["cannot honour", words]);
    }
    Folder::lab_and("[machine.other]\nmac = '02:00:00:00:00:01'\nprofile = 'node'\nignition_files = 'own.ign'")
        .write("conf.d/own.ign", r#"{"ignition": {"version": "3.3.0"}}"#)
        .refused(1, &["cannot honour `ignition_files`"]);
}
