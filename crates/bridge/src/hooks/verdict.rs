//! What hooks have said together.

use paddock_protocol::calls::Notice;

use super::reply::Reply;
use super::source::Loaded;

/// Whether something may happen. Of several, the last here wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    /// It may.
    #[default]
    Allow,
    /// If a person agrees.
    Ask,
    /// It may not.
    Deny,
}

/// The sum of some hooks' replies.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The strictest of their answers.
    pub permission: Permission,
    /// Whether a hook that polices the agent has asked.
    pub needs_admin: bool,
    messages: Vec<String>,
    notices: Vec<Notice>,
}

impl Verdict {
    /// All that the hooks have said, with who denied or asked.
    pub fn reason(&self) -> String {
        self.messages.join("\n")
    }

    /// What the agent should be told besides the [`reason`](Self::reason) for a denial or question.
    pub fn into_notices(mut self) -> Vec<Notice> {
        if self.permission == Permission::Allow {
            self.notices
                .extend(self.messages.into_iter().map(|message| Notice::new("hook_message", message)));
        }
        self.notices
    }

    pub(super) fn add(&mut self, hook: &Loaded, reply: &Reply) {
        let said = if reply.messages.is_empty() {
            String::new()
        } else {
            format!(": {}", reply.messages.join("\n"))
        };
        match (reply.permission, &reply.failure) {
            (Permission::Allow, Some(why)) => {
                self.notice("hook_failed", format!("{hook} failed, and was passed over: {why}"));
            }
            (Permission::Allow, None) => reply.messages.iter().for_each(|message| self.say(message.clone())),
            (_, Some(why)) => self.say(format!("{hook} failed, which denies: {why}")),
            (Permission::Ask, None) => self.say(format!("{hook} asks for approval{said}")),
            (Permission::Deny, None) => self.say(format!("{hook} denies this{said}")),
        }
        self.permission = self.permission.max(reply.permission);
        self.needs_admin |= reply.permission == Permission::Ask && hook.source.origin.polices();
        if let Some(context) = &reply.context {
            self.notice("hook_context", context.clone());
        }
    }

    pub(super) fn deny(&mut self, why: String) {
        self.permission = Permission::Deny;
        self.say(why);
    }

    pub(super) fn is_denied(&self) -> bool {
        self.permission == Permission::Deny
    }

    // A hook may be run more than once for one call.

    fn say(&mut self, message: String) {
        if !self.messages.contains(&message) {
            self.messages.push(message);
        }
    }

    fn notice(&mut self, code: &str, message: String) {
        let notice = Notice::new(code, message);
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}
