# Packs tiny kernels as each distribution does, and indexes them with its tools.
#
# `parts/RELEASE` has a kernel's image, config and two modules. `put` stages one of those, and each
# packer empties the stage. ARCH is Debian's name for the architecture, and MACHINE is RPM's.
# shellcheck shell=bash

ARCH=amd64 MACHINE=x86_64

# put RELEASE PART PATH
put() {
    install -D "parts/$1/$2" "stage/$3"
}

# put_module RELEASE NAME COMPRESSOR [PREFIX]
put_module() {
    local path=${4-}lib/modules/$1/kernel/$2.ko
    put "$1" "$2.ko" "$path"
    "$3" -q "stage/$path"
    rm -f "stage/$path"
}

# deb SUITE/COMPONENT NAME VERSION [DEPENDS]
deb() {
    mkdir -p stage/DEBIAN "www/$DISTRO/pool/$1"
    printf 'Package: %s\nVersion: %s\nArchitecture: %s\nMaintainer: m\nDescription: d\n%s' \
        "$2" "$3" "$ARCH" "${4:+Depends: $4$'\n'}" >stage/DEBIAN/control
    dpkg-deb -Zzstd --build stage "www/$DISTRO/pool/$1/${2}_${3}_$ARCH.deb"
    rm -r stage
}

# ubuntu_kernel SUITE/COMPONENT RELEASE [METAPACKAGE]
ubuntu_kernel() {
    local version=${2%%-[a-z]*}.1
    put "$2" image "boot/vmlinuz-$2"
    deb "$1" "linux-image-$2" "$version+1" "kmod, linux-base (>= 4.5), linux-modules-$2"
    put "$2" image "boot/vmlinuz-$2"
    deb "$1" "linux-image-unsigned-$2" "$version" "linux-modules-$2"
    put "$2" config "boot/config-$2"
    put "$2" modules.order "lib/modules/$2/modules.order"
    put_module "$2" ib_core zstd
    deb "$1" "linux-modules-$2" "$version" "linux-image-$2 | linux-image-unsigned-$2"
    put_module "$2" ib_umad zstd
    deb "$1" "linux-modules-extra-$2" "$version" "linux-image-$2 | linux-image-unsigned-$2"
    deb "$1" "linux-modules-nvidia-535-$2" "$version"
    if [ $# = 3 ]; then
        deb "$1" "$3" "${version/-/.}" "linux-image-$2, linux-modules-extra-$2, linux-firmware"
    fi
}

# debian_kernel SUITE/COMPONENT RELEASE VERSION METAPACKAGE
debian_kernel() {
    put "$2" image "boot/vmlinuz-$2"
    put "$2" config "boot/config-$2"
    put_module "$2" ib_core xz
    put_module "$2" ib_umad xz
    deb "$1" "linux-image-$2" "$3"
    deb "$1" "$4" "$3" "linux-image-$2 (= $3)"
}

# apt_index CODENAME: its three suites, from their pools.
apt_index() (
    cd "www/$DISTRO" || exit
    for suite in "$1" "$1-updates" "$1-security"; do
        apt_suite "$suite"
    done
)

# apt_suite SUITE, in the archive's folder.
apt_suite() {
    for component in main universe; do
        for arch in amd64 arm64; do
            mkdir -p "pool/$1/$component" "dists/$1/$component/binary-$arch"
            apt-ftparchive --arch $arch packages "pool/$1/$component" |
                xz -0 >"dists/$1/$component/binary-$arch/Packages.xz"
        done
    done
    rm -f "dists/$1/InRelease"
    apt-ftparchive release "dists/$1" >Release
    {
        printf -- '-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n'
        cat Release
        printf -- '-----BEGIN PGP SIGNATURE-----\n\n-----END PGP SIGNATURE-----\n'
    } >"dists/$1/InRelease"
}

# rpm_package FOLDER NAME [EPOCH:]VERSION-BUILD [REQUIRES]
rpm_package() {
    local version=${3#*:}
    mkdir -p stage "www/$DISTRO/$1"
    {
        printf 'Name: %s\nVersion: %s\nRelease: %s\n' "$2" "${version%-*}" "${version##*-}"
        [ "$version" = "$3" ] || echo "Epoch: ${3%%:*}"
        printf 'Summary: s & <s>\nLicense: GPL\nAutoReqProv: no\n%s\n' "${4:+Requires: $4}"
        printf '%%description\n%%install\ncp -a %s/stage/. %%{buildroot}\n%%files\n' "$PWD"
        find stage ! -type d -printf '/%P\n'
    } >package.spec
    rpmbuild --quiet -bb --target "$MACHINE" -D "_topdir $PWD/rpm" -D "_rpmdir $PWD/www/$DISTRO/$1" \
        -D '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' -D '__os_install_post %{nil}' \
        -D '_build_id_links none' -D '_binary_payload w1.zstdio' package.spec
    rm -r stage
}

# red_hat_kernel FOLDER NAME VERSION-BUILD [SUFFIX]
red_hat_kernel() {
    local release=$3.$MACHINE${4-}
    rpm_package "$1" "$2" "$3" "$2-core-uname-r = $release, $2-modules-uname-r = $release"
    put "$release" image "lib/modules/$release/vmlinuz"
    put "$release" config "lib/modules/$release/config"
    put "$release" modules.order "lib/modules/$release/modules.order"
    echo kernel/net/core/pktgen.ko >>"stage/lib/modules/$release/modules.order"
    rpm_package "$1" "$2-core" "$3" "$2-modules-core-uname-r = $release"
    put_module "$release" ib_core xz
    rpm_package "$1" "$2-modules-core" "$3"
    put_module "$release" ib_umad xz
    rpm_package "$1" "$2-modules" "$3"
}

# put_whole RELEASE: all of a kernel, with the image and the config in /boot.
put_whole() {
    put "$1" image "boot/vmlinuz-$1"
    put "$1" config "boot/config-$1"
    put_module "$1" ib_core gzip
    put_module "$1" ib_umad gzip
}

# rpm_index FOLDER [OPTION...]
rpm_index() {
    mkdir -p "www/$DISTRO/$1"
    createrepo_c --quiet "${@:2}" "www/$DISTRO/$1"
}

# amazon_index MIRROR_LIST FOLDER: the packages of `blobstore`, as links that climb out of FOLDER.
amazon_index() {
    mkdir -p "www/$DISTRO/$2" "www/$DISTRO/${1%/*}"
    createrepo_c --quiet --location-prefix "$(realpath --relative-to "www/$DISTRO/$2" "www/$DISTRO/blobstore")" \
        --outputdir "www/$DISTRO/$2" "www/$DISTRO/blobstore"
    echo "$MIRROR/$DISTRO/${2/$MACHINE/\$basearch}" >"www/$DISTRO/$1"
}

# arch_kernel NAME VERSION-BUILD RELEASE
arch_kernel() {
    local folder=www/arch/core/os/x86_64
    mkdir -p $folder
    put "$3" image "usr/lib/modules/$3/vmlinuz"
    put_module "$3" ib_core zstd usr/
    put_module "$3" ib_umad zstd usr/
    printf 'pkgname = %s\npkgver = %s\narch = x86_64\n' "$1" "$2" >stage/.PKGINFO
    tar -C stage -caf "$folder/$1-$2-x86_64.pkg.tar.zst" .PKGINFO usr
    repo-add --quiet $folder/core.db.tar.gz "$folder/$1-$2-x86_64.pkg.tar.zst"
    rm -r stage
}
