set -eu
mirror=$1 url=$2 commit=$3 branch=$4 uses_lfs=$5
git -c protocol.file.allow=always clone --quiet --shared --no-checkout --origin origin ${branch:+"--branch=$branch"} -- "$mirror" .

# The checkout borrows the mirror's objects only until it has its own copy.
cp -R "$mirror/objects" .git/own-objects &
git config remote.origin.url "$url"
if [[ -n $commit ]]; then
  [[ -z $uses_lfs ]] || git lfs install --local --force >&2
  [[ -n $branch ]] || git update-ref --no-deref HEAD "$commit"
  git -c checkout.workers=0 reset --quiet --hard --no-recurse-submodules "$commit"
  git rev-parse --all HEAD >.git/paddock-cloned
fi
wait $!
rm -r .git/objects
mv .git/own-objects .git/objects
