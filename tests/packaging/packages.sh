#!/usr/bin/env bash
# The tarball and the .deb hold a phirisk that needs neither CUDA nor MPI.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

check_tree() {
    local tree=$1
    ! grep -E 'libcu|libnv|libmpi' <(loaded_libraries "$tree/bin/phirisk") ||
        die "the command loads those libraries at its start"
    for file in include/phirisk/phirisk.h share/man/man1/phirisk.1; do
        [[ -e $tree/$file ]] || die "$tree lacks $file"
    done
    expect_fit "$tree/bin/phirisk"
}

quietly cpack --config "$built/CPackConfig.cmake" -G TGZ -B .
mkdir tarball
tar -xf phirisk-*.tar.gz -C tarball --strip-components 1
check_tree tarball

command -v dpkg-deb >/dev/null || skip "only the tarball was checked: there is no dpkg"
quietly cpack --config "$built/CPackConfig.cmake" -G DEB -B .
! grep -E 'libcu|nvidia|mpi' <(dpkg-deb --field phirisk_*.deb Depends) || die "the .deb needs those"
quietly apt-get install --simulate --no-install-recommends ./*.deb
dpkg-deb --extract phirisk_*.deb deb
check_tree deb/usr
