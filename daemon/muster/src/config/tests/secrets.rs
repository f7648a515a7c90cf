//! No error shows a secret, wherever in a file it was put.

use super::Folder;

const SECRET: &str = "c2VjcmV0c2VjcmV0";
const MACHINE: &str = "[machine.m]\nmac = '525400000002'\nprofile = 'node'";

fn private_keys() -> Vec<String> {
    let armoured =
        |kind| format!("-----BEGIN {kind}PRIVATE KEY-----\n{SECRET}\n{SECRET}=\n-----END {kind}PRIVATE KEY-----");
    let putty = format!("PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1\n{SECRET}\nPrivate-MAC: {SECRET}");
    ["OPENSSH ", "RSA ", "ENCRYPTED ", ""].map(armoured).into_iter().chain([putty]).collect()
}

#[test]
fn a_private_key_file_points_to_its_public_half() {
    for key in private_keys() {
        let folder = Folder::lab_and(format!("{MACHINE}\nssh_keys = ['id']"));
        let shown = folder.write("conf.d/id", key).refused(1, &["more.toml:4:", "is a private key", "conf.d/id.pub"]);
        assert!(!shown.contains(SECRET), "{shown}");
    }
}

#[test]
fn a_pasted_private_key_is_named_and_not_shown() {
    for key in private_keys() {
        let spellings = [
            format!("'''\n{key}'''"),
            format!("{key:?}"),
            format!("\"{key}\""),
            format!("'{}'", key.replace('\n', " ")),
            format!("'{}'", key.replace('\n', "',\n'")),
        ];
        for spelling in spellings {
            let shown =
                Folder::lab_and(format!("{MACHINE}\nssh_keys = [{spelling}]")).refused(1, &["private key", ".pub"]);
            assert!(!shown.contains(SECRET), "{shown}");
        }
    }
}

#[test]
fn credentials_are_hidden_whatever_is_wrong_with_their_line() {
    for line in [
        format!("kernel = 'ftp://ops:{SECRET}@host/k'"),
        format!("kernel = 'https://ops:a/#{SECRET}@host/k'"),
        format!("kernel = https://ops:{SECRET}@host/k"),
        format!("kernl = 'https://host/k?signature={SECRET}'"),
        format!("disk_image = 'd'\nsha256 = 'https://ops:{SECRET}@host/sum'"),
        format!("kernel = 'k'\npassword = '{SECRET}'"),
    ] {
        let shown = Folder::lab_and(format!("[image.i]\n{line}")).refused(1, &["***"]);
        assert!(!shown.contains(SECRET), "{shown}");
    }
}

#[test]
fn a_key_file_of_something_else_is_not_shown() {
    let folder = Folder::lab_and(format!("{MACHINE}\nssh_keys = 'keys'"));
    let shown = folder.write("conf.d/keys", format!("{}\n{SECRET}", super::KEY)).refused(1, &["line 2 of"]);
    assert!(!shown.contains(SECRET), "{shown}");
}
