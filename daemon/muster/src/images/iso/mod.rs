//! The files of an ISO 9660 image, found without mounting it.

#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use hadris_iso::{IsoImage, file::EntryType, joliet::decode_joliet_name, read::DirEntry};
use muster_core::text::byte_size;

use super::slice::{Slice, Stamp};

const SECTOR: u64 = 2048;
/// As many as Linux follows.
const MOST_LINKS: usize = 40;
const LONGEST_LINK: usize = 4096;

/// A failure may have been the disk's or the network's, so it is not kept for good.
const FAILURE_STANDS: Duration = Duration::from_mins(1);

type Indexed = Arc<OnceLock<Result<Arc<Index>, (String, Instant)>>>;

/// The last version of each ISO that this process has opened.
static INDEXES: Mutex<BTreeMap<PathBuf, (Stamp, Indexed)>> = Mutex::new(BTreeMap::new());

pub(super) struct Iso {
    pub whole: Slice,
    index: Arc<Index>,
}

struct Index {
    label: String,
    /// The root is the first.
    folders: Vec<HashMap<String, Node>>,
}

enum Node {
    Folder(usize),
    File(Vec<Range<u64>>),
    Link(String),
}

impl Iso {
    pub fn open(path: &Path) -> io::Result<Self> {
        let whole = Slice::open(path)?;
        let indexed = {
            let mut indexes = INDEXES.lock().unwrap_or_else(PoisonError::into_inner);
            let known = indexes.remove(path).filter(|(stamp, indexed)| {
                *stamp == whole.stamp && !matches!(indexed.get(), Some(Err((_, at))) if at.elapsed() > FAILURE_STANDS)
            });
            indexes.entry(path.to_owned()).or_insert(known.unwrap_or((whole.stamp, Indexed::default()))).1.clone()
        };
        let index = indexed.get_or_init(|| index(&whole).map(Arc::new).map_err(|cause| (cause, Instant::now())));
        let index = index.clone().map_err(|(cause, _)| io::Error::other(cause))?;
        Ok(Self { whole, index })
    }

    /// Why `whole` cannot be read as an ISO.
    pub fn fault(whole: &Slice) -> Option<String> {
        index(whole).err()
    }

    /// The volume id.
    pub fn label(&self) -> &str {
        &self.index.label
    }

    /// Links are followed as far as they stay inside.
    pub fn file(&self, path: &str) -> Option<Slice> {
        let (mut ahead, mut trail, mut links): (Vec<&str>, _, _) = (path.rsplit('/').collect(), vec![0], 0);
        while let Some(name) = ahead.pop() {
            match name {
                "" | "." => {}
                ".." => drop(trail.pop()),
                _ => match self.index.folders[*trail.last()?].get(name)? {
                    Node::Folder(number) => trail.push(*number),
                    Node::File(extents) => return ahead.is_empty().then(|| self.whole.parts(extents.clone())),
                    Node::Link(target) if target.starts_with('/') || links == MOST_LINKS => return None,
                    Node::Link(target) => {
                        links += 1;
                        ahead.extend(target.rsplit('/'));
                    }
                },
            }
        }
        None
    }
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("it is a damaged ISO image ({cause}); download it again")
}

fn index(whole: &Slice) -> Result<Index, String> {
    catch_unwind(AssertUnwindSafe(|| parse(whole))).unwrap_or_else(|_| Err(damaged("bad records")))
}

fn parse(whole: &Slice) -> Result<Index, String> {
    if whole.read(16 * SECTOR + 1, 5).map_err(|error| error.to_string())? != b"CD001" {
        return Err("it is not an ISO image; correct the image's `iso`".to_owned());
    }
    let image = IsoImage::open(Rationed { whole, position: 0, reads_left: Rationed::READS }).map_err(damaged)?;
    let volume = image.read_pvd().map_err(damaged)?;
    let claimed = u64::from(volume.volume_space_size.read()) * SECTOR;
    if claimed > whole.bytes() {
        let (present, claimed) = (byte_size(whole.bytes()), byte_size(claimed));
        return Err(format!("it is cut short, at {present} of {claimed}; download it again"));
    }
    let roots = image.root_dirs();
    // Rock Ridge is in the first tree. Joliet has no links, and cuts long names.
    let joliet = roots.iter().find(|root| matches!(root.entry_type(), EntryType::Joliet { .. }));
    let joliet = joliet.filter(|_| !image.supports_rrip());
    let root = joliet.or(roots.iter().next()).ok_or_else(|| damaged("no root folder"))?.dir_ref();

    let (mut places, mut seen, mut folders) = (vec![root], HashSet::new(), Vec::new());
    while let Some(place) = places.get(folders.len()).copied() {
        if !seen.insert(place.extent.0) {
            return Err(damaged("a folder holds itself"));
        }
        let mut folder = HashMap::new();
        for entry in image.open_dir(place).entries() {
            let entry = entry.map_err(damaged)?;
            if entry.is_special() {
                continue;
            }
            let node = match entry.rrip.as_ref().and_then(|extra| extra.symlink_target.as_ref()) {
                Some(target) if target.len() > LONGEST_LINK => continue,
                Some(target) => Node::Link(target.clone()),
                None if entry.is_directory() => {
                    places.push(entry.as_dir_ref(&image).map_err(damaged)?);
                    Node::Folder(places.len() - 1)
                }
                None => Node::File(extents(&entry, whole.bytes())?),
            };
            folder.insert(name(&entry, joliet.is_some()), node);
        }
        folders.push(folder);
    }
    let label = String::from_utf8_lossy(volume.volume_identifier.as_bytes());
    Ok(Index { label: label.trim_end_matches([' ', '\0']).to_owned(), folders })
}

fn extents(entry: &DirEntry, end: u64) -> Result<Vec<Range<u64>>, String> {
    let filled = entry.extents().filter(|extent| extent.length > 0);
    let ranges = filled.map(|extent| (extent.sector.0 as u64 * SECTOR, u64::from(extent.length)));
    let inside = ranges.map(|(start, length)| Some(start..start + length).filter(|range| range.end <= end));
    inside.collect::<Option<_>>().ok_or_else(|| damaged("a file lies beyond its end"))
}

/// As Linux shows it.
fn name(entry: &DirEntry, is_joliet: bool) -> String {
    if let Some(name) = entry.rrip.as_ref().and_then(|extra| extra.alternate_name.clone()) {
        return name;
    }
    let name = match is_joliet {
        true => decode_joliet_name(entry.name()),
        false => String::from_utf8_lossy(entry.name()).to_ascii_lowercase(),
    };
    name.strip_suffix(";1").unwrap_or(&name).trim_end_matches('.').to_owned()
}

/// Bounds the time and memory that an ISO's own numbers can make the parser spend.
struct Rationed<'a> {
    whole: &'a Slice,
    position: u64,
    reads_left: usize,
}

impl Rationed<'_> {
    /// Enough for some 400,000 files.
    const READS: usize = 2_000_000;
    /// A longer read counts as several.
    const BYTES_PER_READ: usize = 128;
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // No record crosses the end of a sector.
        let left = self.reads_left.checked_sub(1 + buffer.len() / Self::BYTES_PER_READ);
        self.reads_left = left.filter(|_| buffer.len() as u64 <= SECTOR).ok_or(io::ErrorKind::InvalidData)?;
        let bytes = self.whole.read(self.position, buffer.len())?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for Rationed<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.whole.bytes().checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
