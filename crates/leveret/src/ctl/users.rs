//! Users, their passwords and their permissions.

use super::Ctl;
use super::command::Users;
use super::output::Column;
use crate::remote::{Exit, Failure, Refused, Result};
use serde_json::{Value as Json, json};
use std::io::{self, IsTerminal};

const PROMPT: &str = "Password: ";
const USER: Column = Column::new("user");
const VHOST: Column = Column::new("vhost");
const PATTERNS: [Column; 3] = [Column::new("configure"), Column::new("write"), Column::new("read")];
const TOPIC_PATTERNS: [Column; 3] = [Column::new("exchange"), Column::new("write"), Column::new("read")];

impl Ctl {
    pub(super) fn users(&self, command: Users) -> Result {
        let (out, vhost) = (&self.out, self.vhost.as_str());
        match command {
            Users::List => {
                out.banner("Listing users ...")?;
                out.table(&[USER.from("name"), Column::new("tags")], &self.api()?.list(&["users"], &[])?)
            }
            Users::AddUser { user, password, is_hashed } => {
                out.banner(format!("Adding user \"{user}\" ..."))?;
                let password = self.given_or_read(password)?;
                if self.api()?.get(&["users", &user]).found()?.is_some() {
                    return Err(Exit::Software.because(format!("User \"{user}\" already exists")));
                }
                let field = if is_hashed || password.is_empty() { "password_hash" } else { "password" };
                self.api()?.put(&["users", &user], json!({field: password, "tags": []}))?;
                out.banner(
                    "Done. Don't forget to grant the user permissions to some virtual hosts! \
                     See 'rabbitmqctl help set_permissions' to learn more.",
                )
            }
            Users::DeleteUser { user } => {
                out.banner(format!("Deleting user \"{user}\" ..."))?;
                self.remove_if_there(&["users", &user], format_args!("user \"{user}\""))
            }
            Users::ChangePassword { user, password } => {
                out.banner(format!("Changing password for user \"{user}\" ..."))?;
                let password = self.given_or_read(password)?;
                self.api()?.put(
                    &["users", &user],
                    json!({"password": password, "tags": self.user_named(&user, Exit::NoUser)?["tags"]}),
                )
            }
            Users::ClearPassword { user } => {
                out.banner(format!("Clearing password for user \"{user}\" ..."))?;
                self.api()?.put(
                    &["users", &user],
                    json!({"password_hash": "", "tags": self.user_named(&user, Exit::Unavailable)?["tags"]}),
                )
            }
            Users::AuthenticateUser { user, password } => {
                out.banner(format!("Authenticating user \"{user}\" ..."))?;
                self.authenticate(&user, &self.given_or_read(password)?)
            }
            Users::HashPassword { password } => {
                let password = self.given_or_read(password)?;
                out.text(
                    leveret_management::definitions::hash_password(&password)
                        .map_err(|it| Exit::Software.because(it))?,
                )
            }
            Users::SetUserTags { user, tags } => {
                out.banner(format!("Setting tags for user \"{user}\" to [{}] ...", tags.join(", ")))?;
                let old = self.user_named(&user, Exit::NoUser)?;
                let (hash, algorithm) = (&old["password_hash"], &old["hashing_algorithm"]);
                let body = json!({"tags": tags, "password_hash": hash, "hashing_algorithm": algorithm});
                self.api()?.put(&["users", &user], body)
            }
            Users::ListPermissions => {
                out.banner(format!("Listing permissions for vhost \"{vhost}\" ..."))?;
                self.permissions_in_vhost("permissions", PATTERNS)
            }
            Users::ListTopicPermissions => {
                out.banner(format!("Listing topic permissions for vhost \"{vhost}\" ..."))?;
                self.permissions_in_vhost("topic-permissions", TOPIC_PATTERNS)
            }
            Users::ListUserPermissions { user } => {
                out.banner(format!("Listing permissions for user \"{user}\" ..."))?;
                out.table(&[&[VHOST], &PATTERNS[..]].concat(), &self.permissions_of_user(&user, "permissions")?)
            }
            Users::ListUserTopicPermissions { user } => {
                out.banner(format!("Listing topic permissions for user \"{user}\" ..."))?;
                let rows = self.permissions_of_user(&user, "topic-permissions")?;
                out.without_headers().table(&[&[VHOST], &TOPIC_PATTERNS[..]].concat(), &rows)
            }
            Users::SetPermissions { user, configure, write, read } => {
                out.banner(format!("Setting permissions for user \"{user}\" in vhost \"{vhost}\" ..."))?;
                self.check_user_and_vhost(&user)?;
                let patterns = json!({"configure": configure, "write": write, "read": read});
                self.api()?.put(&["permissions", vhost, &user], patterns)
            }
            Users::SetPermissionsGlobally { user, configure, write, read } => {
                out.banner(format!("Setting permissions for user \"{user}\" in all virtual hosts ..."))?;
                self.user_named(&user, Exit::NoUser)?;
                let (api, patterns) = (self.api()?, json!({"configure": configure, "write": write, "read": read}));
                let vhosts = api.list(&["vhosts"], &[("columns", "name")])?;
                let mut names = vhosts.iter().filter_map(|vhost| vhost["name"].as_str());
                names.try_for_each(|vhost| api.put(&["permissions", vhost, &user], patterns.clone()))
            }
            Users::ClearPermissions { user } => {
                out.banner(format!("Clearing permissions for user \"{user}\" in vhost \"{vhost}\" ..."))?;
                let what = format_args!("permission for user \"{user}\" in vhost \"{vhost}\"");
                self.remove_if_there(&["permissions", vhost, &user], what)
            }
            Users::SetTopicPermissions { user, exchange, write, read } => {
                let whose = format!("for user \"{user}\" in vhost \"{vhost}\"");
                out.banner(format!("Setting topic permissions on \"{exchange}\" {whose} ..."))?;
                self.check_user_and_vhost(&user)?;
                let patterns = json!({"exchange": exchange, "write": write, "read": read});
                self.api()?.put(&["topic-permissions", vhost, &user], patterns)
            }
            Users::ClearTopicPermissions { user, exchange } => {
                let on = exchange.as_ref().map(|exchange| format!("on \"{exchange}\" ")).unwrap_or_default();
                out.banner(format!("Clearing topic permissions {on}for user \"{user}\" in vhost \"{vhost}\" ..."))?;
                let path: Vec<_> = ["topic-permissions", vhost, &user].into_iter().chain(exchange.as_deref()).collect();
                self.remove_if_there(
                    &path,
                    format_args!("topic permission {on}for user \"{user}\" in vhost \"{vhost}\""),
                )
            }
        }
    }

    fn check_user_and_vhost(&self, user: &str) -> Result {
        self.user_named(user, Exit::NoUser)?;
        self.vhost_named(&self.vhost, Exit::Unavailable).map(drop)
    }

    fn permissions_in_vhost(&self, kind: &str, patterns: [Column; 3]) -> Result {
        let rows = self.list_in_vhost(&["vhosts", &self.vhost, kind])?;
        self.out.table(&[&[USER], &patterns[..]].concat(), &rows)
    }

    fn permissions_of_user(&self, user: &str, kind: &str) -> Result<Vec<Json>> {
        self.user_named(user, Exit::Unavailable)?;
        self.api()?.list(&["users", user, kind], &[])
    }

    fn authenticate(&self, user: &str, password: &str) -> Result {
        match self.api()?.as_user(user, password).get(&["whoami"]) {
            // The API says so only to a user whose password it has accepted.
            Err(Failure { status: Some(401), message, .. }) if message == "Not management user" => {}
            Err(Failure { status: Some(401), .. }) => {
                return Err(Exit::Data.because(format!("failed to authenticate user \"{user}\"")));
            }
            reply => drop::<Json>(reply?),
        }
        self.out.text("Success")
    }

    fn given_or_read(&self, password: Option<String>) -> Result<String> {
        let line = match password {
            Some(password) => return Ok(password),
            None if io::stdin().is_terminal() => rpassword::prompt_password(PROMPT)?,
            None => {
                self.out.banner(PROMPT)?;
                io::stdin().lines().next().transpose()?.unwrap_or_default()
            }
        };
        match line.trim_start_matches('\u{feff}').trim() {
            "" => Err(Exit::Data.because("Password is not provided via argument or stdin")),
            password => Ok(password.into()),
        }
    }
}
