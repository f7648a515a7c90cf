#!/bin/bash
# shellcheck disable=SC2154 # dracut sets initdir, moddir, udevdir and systemdutildir.
#
# The whole of muster's ramdisk. It uses no other dracut module: those look for a root file
# system and assemble RAID and LVM, and this one must leave the disks alone.
# `muster image ramdisk` checks for the required programs and names them in MUSTER_PROGRAMS.

check() {
    # Only when asked for by name.
    return 255
}

depends() {
    return 0
}

installkernel() {
    local buses=(
        vmd pci-hyperv hv_vmbus virtio_pci virtio_mmio virtio-rng
        xhci-pci xhci-pci-renesas xhci-plat-hcd ehci-pci ehci-platform ohci-pci uhci-hcd
    )
    local storage=(
        sd_mod ahci ahci_platform ata_piix ata_generic sata_nv sata_sil24 sata_mv nvme
        megaraid_sas mpt3sas mpi3mr mptsas mptspi smartpqi hpsa aacraid arcmsr isci mvsas pm80xx
        3w-9xxx 3w-sas hisi_sas_v3_hw sym53c8xx usb-storage uas mmc_block sdhci-pci sdhci-acpi
        virtio_blk virtio_scsi hv_storvsc vmw_pvscsi xen-blkfront
    )
    local network=(
        e1000 e1000e igb igbvf igc ixgbe ixgbevf i40e iavf ice idpf
        tg3 bnx2 bnx2x bnxt_en mlx4_en mlx5_core r8169 8139cp 8139too
        qede qlcnic be2net enic sfc cxgb4 atlantic alx atl1c sky2 forcedeth amd-xgbe hns3 hclge
        r8152 ax88179_178a asix cdc_ether cdc_ncm
        virtio_net hv_netvsc vmxnet3 xen-netfront ena gve pcnet32 af_packet
        # The PHY drivers are asked for at run time, so no dependency brings them.
        realtek broadcom marvell marvell10g aquantia micrel
    )
    local file_systems=(
        ext4 xfs btrfs vfat nls_cp437 nls_ascii nls_iso8859-1 nls_utf8
        crc32c_generic crc32c-intel xxhash_generic blake2b_generic
    )
    # instmods passes over what this kernel lacks, and adds the firmware that the host has.
    hostonly='' instmods "${buses[@]}" "${storage[@]}" "${network[@]}" "${file_systems[@]}"
}

install_udev() {
    if [[ -x $systemdutildir/systemd-udevd ]]; then
        inst_multiple "$systemdutildir/systemd-udevd"
    fi
    inst_multiple -o "$udevdir/ata_id" "$udevdir/scsi_id" "$systemdutildir/network/99-default.link"
    # Not 60-block.rules: it rereads the partition table behind the installer's back.
    local rule
    for rule in 60-persistent-storage 75-net-description 80-drivers 80-net-setup-link; do
        inst_multiple -o "$udevdir/rules.d/$rule.rules"
    done
    # Loaded with dlopen, by udev since systemd 256 and by glibc before 2.34.
    inst_libdir_file 'libkmod.so*' 'libblkid.so*' 'libnss_files.so*' 'libnss_dns.so*'

    # A controller's driver then finishes loading only when it has found its disks.
    mkdir -p "$initdir/etc/modprobe.d"
    echo 'options scsi_mod scan=sync' >"$initdir/etc/modprobe.d/muster.conf"
}

# busybox stands in for every program that is not there in full.
link_busybox_applets() {
    local busybox applet directory
    busybox=$(find_binary busybox)
    for applet in $("$busybox" --list); do
        for directory in bin sbin usr/bin usr/sbin; do
            [[ -e $initdir/$directory/$applet || -L $initdir/$directory/$applet ]] && continue 2
        done
        ln -s "$busybox" "$initdir/usr/bin/$applet"
    done
}

install() {
    local programs
    read -r -a programs <<<"${MUSTER_PROGRAMS:?build this module with muster image ramdisk}"
    # dracut goes on after a module's failure, so only an exit stops a broken build.
    # The shell is the host's: a static busybox would run its own dd and blkid whatever PATH says.
    inst_multiple /bin/sh "${programs[@]}" || exit 1
    inst_multiple -o btrfs
    install_udev
    link_busybox_applets

    inst_simple "$moddir/init.sh" /init || exit 1
    inst_simple "$moddir/dhcp-event.sh" /usr/bin/dhcp-event || exit 1
    chmod 755 "$initdir/init" "$initdir/usr/bin/dhcp-event"

    echo 'root:*:0:0:root:/root:/bin/sh' >"$initdir/etc/passwd"
    echo 'root:x:0:' >"$initdir/etc/group"
    printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' >"$initdir/etc/nsswitch.conf"
    ln -sfn /proc/self/mounts "$initdir/etc/mtab"
}
