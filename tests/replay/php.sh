# shellcheck shell=bash
# Sourced by record.sh. Other releases are recorded if `make test-runtimes` has fetched them.

# PHP holds the script's full path, which should not be the recorder's own.
php_folder=$(mktemp -d)
cp -p tests/workloads/php_tour.php "$php_folder"
php_tour=("$php_folder/php_tour.php" block generator)

record php block /usr/bin/php -n "${php_tour[@]}"
record php-jit block /usr/bin/php -n -dzend_extension=opcache -dopcache.enable_cli=1 \
	-dopcache.jit=function -dopcache.jit_buffer_size=8M "${php_tour[@]}"
for php in "${RUNTIMES_DIR:-${build:?}/runtimes}"/php-*; do
	[ ! -d "$php" ] || record "${php##*/}" block "$php/bin/php" -n "${php_tour[@]}"
done
rm -r "$php_folder"
