//! A file on its way, and how far it came.

use muster_core::trail::{File, Outcome};

use super::Visit;

/// Tells how it ended when it is dropped.
pub struct Download {
    visit: Visit,
    file: File,
    /// `None` until it has begun.
    total: Option<u64>,
    sent: u64,
}

impl Download {
    pub(super) fn new(visit: Visit, file: File) -> Self {
        Self { visit, file, total: None, sent: 0 }
    }

    pub fn is_efi_program(&self) -> bool {
        matches!(self.file, File::Loader(loader) if loader.file_name().ends_with(".efi"))
    }

    pub fn begin(&mut self, total: u64) {
        self.total = Some(total).filter(|_| !self.visit.is_peek);
        self.visit.note(self.file.clone(), Outcome::Begun);
    }

    /// In place of [`Self::begin`].
    pub fn leave_to(self, mirror: String) {
        self.visit.note(self.file.clone(), Outcome::Mirrored(mirror));
    }

    pub fn advance(&mut self, bytes: usize) {
        self.sent += bytes as u64;
        if self.total.take_if(|total| self.sent >= *total).is_some() {
            self.finish();
        }
    }

    fn finish(&self) {
        let Self { visit, file, .. } = self;
        visit.note(file.clone(), Outcome::Sent);
        if let File::Loader(loader) = file {
            visit.client.iter().for_each(|client| visit.app.dhcp.loader_fetched(client, *loader));
        }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Some(total) = self.total {
            self.visit.note(self.file.clone(), Outcome::Broken { sent: self.sent, total });
        }
    }
}
