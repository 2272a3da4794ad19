#!/bin/sh
# debian.sh SUITE FOLDER PACKAGE...
# Unpacks packages of another Debian suite under a folder, from the mirror that this Debian 12 uses.
# Nothing is installed, and their dependencies are not fetched.
set -eu

suite=$1
folder=$2
shift 2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# shellcheck disable=SC2016 # The variable is apt's.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Label: Debian' | head -n 1)
echo "deb $mirror $suite main" >"$work/sources.list"
mkdir -p "$work/lists/partial" "$work/root" "$(dirname "$folder")"
cat >"$work/apt.conf" <<END
Dir::Etc::SourceList "$work/sources.list"; Dir::Etc::SourceParts "$work/none";
Dir::State::Lists "$work/lists"; Dir::Cache "$work"; APT::Sandbox::User "root";
END
apt-get -qq -c "$work/apt.conf" update
for package in "$@"; do
    (cd "$work" && apt-get -qq -c apt.conf download "$package/$suite")
    dpkg-deb --extract "$work/${package}_"*.deb "$work/root"
done
mv "$work/root" "$folder"
