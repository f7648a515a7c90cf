# For EL 9, EL 10 and Fedora. `make rpm` makes the sources and builds this.
# With --define "prebuilt PATH" it packages that binary and compiles nothing.

# Cargo is called directly, not through cargo-rpm-macros, so that a toolchain from rustup serves too.
# Only the distribution's compiler flags keep the symbols for a debuginfo package.
%if %{defined prebuilt} || %{undefined build_rustflags}
%global debug_package %{nil}
%endif
# GCC's LTO objects are of no use to rustc's linker.
%global _lto_cflags %{nil}

# As on Fedora, since the man pages name this folder.
%global _docdir_fmt %%{NAME}

# Debian's rpm lacks systemd's and firewalld's macros. These do their work, and that of systemd's file triggers.
%if %{undefined _unitdir}
%global _unitdir %{_exec_prefix}/lib/systemd/system
%global _sysusersdir %{_exec_prefix}/lib/sysusers.d
%global _tmpfilesdir %{_exec_prefix}/lib/tmpfiles.d
%global _journalcatalogdir %{_exec_prefix}/lib/systemd/catalog
%define sysusers_create_compat() echo '%(cat %1 2>/dev/null)' | systemd-sysusers --replace=%{_sysusersdir}/%{name}.conf - || :
# No `systemctl preset`: Fedora's presets leave a new unit disabled, but Debian's would enable it.
%define systemd_post() \
systemd-tmpfiles --create %{name}.conf || : \
journalctl --update-catalog || : \
if [ -d /run/systemd/system ]; then systemctl daemon-reload || :; fi
%define systemd_preun() \
if [ $1 -eq 0 ] && [ -d /run/systemd/system ]; then systemctl stop %* || :; fi \
if [ $1 -eq 0 ]; then systemctl --no-reload disable %* || :; fi
%define systemd_postun_with_restart() \
journalctl --update-catalog || : \
if [ -d /run/systemd/system ]; then systemctl daemon-reload || :; fi \
if [ $1 -ge 1 ] && [ -d /run/systemd/system ]; then systemctl try-restart %* || :; fi
%endif
%if %{undefined firewalld_reload}
%global firewalld_reload if [ -x %{_bindir}/firewall-cmd ]; then firewall-cmd --reload --quiet || :; fi
%endif
# Its script that compresses man pages asks for sh and needs bash.
%if %{undefined fedora} && %{undefined rhel}
%global __brp_compress bash %{_rpmconfigdir}/brp-compress
%endif

Name:           muster
Version:        0.1.0
Release:        1%{?dist}
Summary:        Netboot appliance that takes blank machines to Kubernetes nodes
# Fedora bans these two tags, and rpmlint elsewhere demands them.
%if %{undefined fedora} && %{undefined rhel}
Group:          System Environment/Daemons
Packager:       %{?packager}%{!?packager:muster maintainers}
%endif

# muster is Apache-2.0. The rest is of the crates that are linked in, which LICENSE.dependencies lists,
# and "blessing" is SQLite's.
License:        %{shrink:
    Apache-2.0 AND BSD-3-Clause AND ISC AND MIT AND Unicode-3.0 AND Zlib AND blessing AND
    (Apache-2.0 OR BSL-1.0) AND
    (Apache-2.0 OR MIT) AND
    (Apache-2.0 OR ISC OR MIT) AND
    (Apache-2.0 OR BSD-2-Clause OR MIT) AND
    (Apache-2.0 OR MIT OR Zlib) AND
    (Apache-2.0 OR Apache-2.0 WITH LLVM-exception OR MIT) AND
    (MIT OR Unlicense)}

# scripts/rpm.sh makes these from a checkout.
Source0:        %{name}-%{version}.tar.gz
Source1:        %{name}.sysusers
# A line for each crate that is linked in: name, version, licence.
Source2:        %{name}-%{version}-crates.txt
%if %{undefined prebuilt}
Source3:        %{name}-%{version}-vendor.tar.zst
%endif

ExclusiveArch:  x86_64 aarch64

# The kube crate needs 1.95. Where the distribution's is older, use rustup's and rpmbuild --nodeps.
BuildRequires:  cargo >= 1.95
BuildRequires:  rust >= 1.95
BuildRequires:  gcc
BuildRequires:  zstd
BuildRequires:  firewalld-filesystem
BuildRequires:  systemd-rpm-macros

%{?sysusers_requires_compat}
%{?systemd_ordering}
Requires:       ca-certificates
Requires:       firewalld-filesystem
# EL has each only in its own architecture's repository.
%ifarch x86_64
Requires:       ipxe-bootimgs-x86
Suggests:       ipxe-bootimgs-aarch64
%else
Requires:       ipxe-bootimgs-aarch64
Suggests:       ipxe-bootimgs-x86
%endif
# For `muster ssh`.
Recommends:     openssh-clients
# For `muster doctor` and its mends.
Recommends:     acl iproute
# For BMCs that speak IPMI, and for VMs on libvirt.
Recommends:     ipmitool
Suggests:       libvirt-client
# For Secure Boot. Never pulled in, since they can change how this host itself boots.
%ifarch x86_64
Suggests:       shim-x64 grub2-efi-x64
%else
Suggests:       shim-aa64 grub2-efi-aa64
%endif
# For `muster image ramdisk`. EL has busybox and dropbear in EPEL.
Suggests:       dracut busybox dropbear

Provides:       bundled(sqlite)
%(awk '{ sub(/[+].*/, "", $2); gsub(/-/, "~", $2); print "Provides: bundled(crate(" $1 ")) = " $2 }' %{SOURCE2} 2>/dev/null)

%description
muster takes a blank machine from power-on to a Ready Kubernetes node. It is
one daemon that answers DHCP, DNS, TFTP and HTTP, installs the machine, and
joins it to a cluster. It erases no disk that holds data unless it is ordered
to, and it says why a machine is stuck.

%prep
%autosetup %{!?prebuilt:-a 3}
cp -p %{SOURCE2} LICENSE.dependencies
%if %{undefined prebuilt}
# In the debugsource package, an executable file that begins with #![…] would be taken for a script.
find vendor -name '*.rs' -perm /111 -exec chmod -x {} +
mkdir -p .cargo
cat >.cargo/config.toml <<END
[source.crates-io]
replace-with = "vendor"
[source.vendor]
directory = "vendor"
END
%endif

%build
%if %{defined prebuilt}
install -D -m 0755 '%{prebuilt}' target/release/%{name}
%else
%{?build_rustflags:%set_build_flags}
%{?build_rustflags:export RUSTFLAGS='%{build_rustflags}' CARGO_PROFILE_RELEASE_STRIP=none}
cargo build %{?_smp_mflags} --release --frozen --target-dir target --package %{name}
%endif

%install
install -D -p -m 0755 target/release/%{name} %{buildroot}%{_bindir}/%{name}
install -D -p -m 0644 systemd/%{name}.service %{buildroot}%{_unitdir}/%{name}.service
install -D -p -m 0644 %{SOURCE1} %{buildroot}%{_sysusersdir}/%{name}.conf
install -D -p -m 0644 systemd/%{name}.tmpfiles %{buildroot}%{_tmpfilesdir}/%{name}.conf
install -D -p -m 0644 systemd/%{name}.catalog %{buildroot}%{_journalcatalogdir}/%{name}.catalog
install -D -p -m 0644 packaging/firewalld.xml %{buildroot}%{_exec_prefix}/lib/firewalld/services/%{name}.xml
install -D -p -m 0644 packaging/host-lease-rbac.yaml %{buildroot}%{_datadir}/%{name}/host-lease-rbac.yaml
install -D -p -m 0640 packaging/%{name}.toml %{buildroot}%{_sysconfdir}/%{name}/%{name}.toml
install -d %{buildroot}%{_sysconfdir}/%{name}/conf.d %{buildroot}%{_sysconfdir}/%{name}/secrets
install -d %{buildroot}%{_localstatedir}/lib/%{name}

target/release/%{name} manual %{buildroot}%{_mandir}
for completion in bash:bash-completion/completions/%{name} zsh:zsh/site-functions/_%{name} \
    fish:fish/vendor_completions.d/%{name}.fish; do
    target/release/%{name} completions "${completion%%%%:*}" >completion
    install -D -m 0644 completion "%{buildroot}%{_datadir}/${completion#*:}"
done

%check
# The other tests need root and virtual machines, or a second build.
test "$(%{buildroot}%{_bindir}/%{name} --version)" = '%{name} %{version}'
%{buildroot}%{_bindir}/%{name} check --config %{buildroot}%{_sysconfdir}/%{name}/%{name}.toml

# From Fedora 42 on, rpm makes the user itself.
%if 0%{?fedora} < 42
%pre
%sysusers_create_compat %{SOURCE1}
%endif

%post
%systemd_post %{name}.service
%firewalld_reload

%preun
%systemd_preun %{name}.service

%postun
%systemd_postun_with_restart %{name}.service
# Removal renames an edited file. Put it back, so that a later install goes on with it.
config=%{_sysconfdir}/%{name}/%{name}.toml
if [ $1 -eq 0 ] && [ -e $config.rpmsave ] && [ ! -e $config ]; then cp -a $config.rpmsave $config || :; fi

%files
%license LICENSE LICENSE.dependencies
%doc README.md docs
%{_bindir}/%{name}
%{_unitdir}/%{name}.service
%{_sysusersdir}/%{name}.conf
%{_tmpfilesdir}/%{name}.conf
%{_journalcatalogdir}/%{name}.catalog
%{_exec_prefix}/lib/firewalld/services/%{name}.xml
%{_mandir}/man1/%{name}.1*
%{_mandir}/man1/%{name}-*.1*
%{_mandir}/man5/%{name}.toml.5*
%{_datadir}/%{name}/
%{_datadir}/bash-completion/
%{_datadir}/fish/
%{_datadir}/zsh/
%dir %{_sysconfdir}/%{name}
%config(noreplace) %attr(0640,root,%{name}) %{_sysconfdir}/%{name}/%{name}.toml
%dir %attr(0750,root,%{name}) %{_sysconfdir}/%{name}/conf.d
%dir %attr(0750,root,%{name}) %{_sysconfdir}/%{name}/secrets
%dir %attr(0750,%{name},%{name}) %{_localstatedir}/lib/%{name}

%changelog
* Fri Dec 25 2026 muster maintainers - 0.1.0-1
- First package
