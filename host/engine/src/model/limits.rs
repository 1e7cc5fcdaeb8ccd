//! How much of one object is cached.
//!
//! Whoever may edit an object chooses how long its lists are. Of a list that is too long, only the
//! entries that our record claims are cached, so that those can still be taken back. Ours never
//! count towards the limit.
//!
//! Say an account has 50,000 labels, and we set one of them. That one is cached, with a flag that
//! says that there are more.

/// Of the entries that others put in one list or map.
pub const MOST_ENTRIES: usize = 1000;
/// The same in bytes. Annotations are exempt, because the API server limits them to 256 KiB.
pub const MOST_BYTES: usize = 64 << 10;

/// We write no record that claims more labels, annotations, pull secrets and subjects than this.
pub const MOST_CLAIMS: usize = 3000;
/// Of a record's claims, its policies, and the items that it lists for those.
pub const MOST_RECORD_ENTRIES: usize = 4000;

/// Of what a policy with a boundary sets on one account, and again of what such policies keep there.
/// An account that is full is refused whole, so a team that could fill one could keep the other
/// policies' values off it.
pub const MOST_BYTES_OF_A_TEAM: usize = 8 << 10;

/// What a label, an annotation or a pull secret counts for that. Its claim in the record takes room too.
pub fn size_of_entry(key: &str, value: &str) -> usize {
    key.len() + value.len() + 32
}

/// No role or type that a policy can ask for is this long.
const LONGEST_NAME: usize = 1024;

/// Takes the size in bytes of each entry that others put in a list.
pub fn is_too_long(sizes: impl Iterator<Item = usize>) -> bool {
    let mut bytes = 0;
    for (index, size) in sizes.enumerate() {
        bytes += size;
        if index >= MOST_ENTRIES || bytes > MOST_BYTES {
            return true;
        }
    }
    false
}

/// For a name that the API server does not limit, and that we only compare and show.
pub fn shortened(name: String) -> String {
    if name.len() <= LONGEST_NAME { name } else { name.chars().take(LONGEST_NAME).collect() }
}
