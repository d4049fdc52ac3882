//! Events to journald, with native fields.

use systemd_journal_logger::JournalLog;

use super::Event;

/// Never installed as the global logger: kube logs every failed request there.
pub struct Journal(JournalLog);

impl Journal {
    pub fn connect() -> Option<Self> {
        Some(Self(
            JournalLog::empty()
                .ok()?
                .with_syslog_identifier("pilotlight".into()),
        ))
    }

    pub fn send(&self, event: &Event) -> std::io::Result<()> {
        let mut fields = vec![
            ("MESSAGE_ID", event.kind.message_id()),
            ("PILOTLIGHT_EVENT", event.kind.name()),
        ];
        fields.extend(
            event
                .fields
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str())),
        );
        let record = |message| {
            let mut record = log::Record::builder();
            record
                .args(message)
                .level(event.kind.level())
                .target("pilotlight");
            self.0
                .journal_send(&record.key_values(&fields.as_slice()).build())
        };
        record(format_args!("{}", event.message))
    }
}
