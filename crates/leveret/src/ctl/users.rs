//! Users, their passwords and their permissions.

use super::columns::FieldColumn;
use super::command::UserCommand;
use super::context::Ctl;
use crate::failure::{CommandFailure, ExitKind, Refused, Result};
use crate::printer::Printer;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};
use std::io::{self, IsTerminal};

const PROMPT: &str = "Password: ";
const USER: FieldColumn = FieldColumn::new("user");
const VHOST: FieldColumn = FieldColumn::new("vhost");
const PATTERNS: [FieldColumn; 3] = [FieldColumn::new("configure"), FieldColumn::new("write"), FieldColumn::new("read")];
const TOPIC_PATTERNS: [FieldColumn; 3] =
    [FieldColumn::new("exchange"), FieldColumn::new("write"), FieldColumn::new("read")];

#[derive(Deserialize)]
struct NamedVhost {
    name: String,
}

pub fn run(ctl: &Ctl, command: UserCommand) -> Result {
    let (out, vhost) = (&ctl.out, ctl.vhost.as_str());
    match command {
        UserCommand::List => {
            out.banner("Listing users ...")?;
            out.table(&[USER.from("name"), FieldColumn::new("tags")], &ctl.api()?.get::<Vec<Json>>(&["users"])?)
        }
        UserCommand::AddUser { user, password, is_hashed } => {
            out.banner(format!("Adding user \"{user}\" ..."))?;
            let password = given_or_read(ctl, password)?;
            if ctl.api()?.get::<IgnoredAny>(&["users", &user]).found()?.is_some() {
                return Err(ExitKind::Software.because(format!("User \"{user}\" already exists")));
            }
            let field = if is_hashed || password.is_empty() { "password_hash" } else { "password" };
            ctl.api()?.put(&["users", &user], json!({field: password, "tags": []}))?;
            out.banner(
                "Done. Don't forget to grant the user permissions to some virtual hosts! \
                 See 'rabbitmqctl help set_permissions' to learn more.",
            )
        }
        UserCommand::DeleteUser { user } => {
            out.banner(format!("Deleting user \"{user}\" ..."))?;
            ctl.remove_if_there(&["users", &user], format_args!("user \"{user}\""))
        }
        UserCommand::ChangePassword { user, password } => {
            out.banner(format!("Changing password for user \"{user}\" ..."))?;
            let password = given_or_read(ctl, password)?;
            ctl.api()?.put(
                &["users", &user],
                json!({"password": password, "tags": ctl.user_named(&user, ExitKind::NoUser)?.tags}),
            )
        }
        UserCommand::ClearPassword { user } => {
            out.banner(format!("Clearing password for user \"{user}\" ..."))?;
            ctl.api()?.put(
                &["users", &user],
                json!({"password_hash": "", "tags": ctl.user_named(&user, ExitKind::Unavailable)?.tags}),
            )
        }
        UserCommand::AuthenticateUser { user, password } => {
            out.banner(format!("Authenticating user \"{user}\" ..."))?;
            authenticate(ctl, &user, &given_or_read(ctl, password)?)
        }
        UserCommand::HashPassword { password } => {
            let password = given_or_read(ctl, password)?;
            out.line(
                leveret_management::definitions::hash_password(&password)
                    .map_err(|it| ExitKind::Software.because(it))?,
            )
        }
        UserCommand::SetUserTags { user, tags } => {
            out.banner(format!("Setting tags for user \"{user}\" to [{}] ...", tags.join(", ")))?;
            let old = ctl.user_named(&user, ExitKind::NoUser)?;
            let (hash, algorithm) = (old.password_hash, old.hashing_algorithm);
            let body = json!({"tags": tags, "password_hash": hash, "hashing_algorithm": algorithm});
            ctl.api()?.put(&["users", &user], body)
        }
        UserCommand::ListPermissions => {
            out.banner(format!("Listing permissions for vhost \"{vhost}\" ..."))?;
            permissions_in_vhost(ctl, "permissions", PATTERNS)
        }
        UserCommand::ListTopicPermissions => {
            out.banner(format!("Listing topic permissions for vhost \"{vhost}\" ..."))?;
            permissions_in_vhost(ctl, "topic-permissions", TOPIC_PATTERNS)
        }
        UserCommand::ListUserPermissions { user } => {
            out.banner(format!("Listing permissions for user \"{user}\" ..."))?;
            out.table(&[&[VHOST], &PATTERNS[..]].concat(), &permissions_of_user(ctl, &user, "permissions")?)
        }
        UserCommand::ListUserTopicPermissions { user } => {
            out.banner(format!("Listing topic permissions for user \"{user}\" ..."))?;
            let rows = permissions_of_user(ctl, &user, "topic-permissions")?;
            Printer { has_table_headers: false, ..*out }.table(&[&[VHOST], &TOPIC_PATTERNS[..]].concat(), &rows)
        }
        UserCommand::SetPermissions { user, configure, write, read } => {
            out.banner(format!("Setting permissions for user \"{user}\" in vhost \"{vhost}\" ..."))?;
            check_user_and_vhost(ctl, &user)?;
            let patterns = json!({"configure": configure, "write": write, "read": read});
            ctl.api()?.put(&["permissions", vhost, &user], patterns)
        }
        UserCommand::SetPermissionsGlobally { user, configure, write, read } => {
            out.banner(format!("Setting permissions for user \"{user}\" in all virtual hosts ..."))?;
            ctl.user_named(&user, ExitKind::NoUser)?;
            let (api, patterns) = (ctl.api()?, json!({"configure": configure, "write": write, "read": read}));
            let vhosts: Vec<NamedVhost> = api.list(&["vhosts"], "name")?;
            vhosts.iter().try_for_each(|vhost| api.put(&["permissions", &vhost.name, &user], patterns.clone()))
        }
        UserCommand::ClearPermissions { user } => {
            out.banner(format!("Clearing permissions for user \"{user}\" in vhost \"{vhost}\" ..."))?;
            let what = format_args!("permission for user \"{user}\" in vhost \"{vhost}\"");
            ctl.remove_if_there(&["permissions", vhost, &user], what)
        }
        UserCommand::SetTopicPermissions { user, exchange, write, read } => {
            let whose = format!("for user \"{user}\" in vhost \"{vhost}\"");
            out.banner(format!("Setting topic permissions on \"{exchange}\" {whose} ..."))?;
            check_user_and_vhost(ctl, &user)?;
            let patterns = json!({"exchange": exchange, "write": write, "read": read});
            ctl.api()?.put(&["topic-permissions", vhost, &user], patterns)
        }
        UserCommand::ClearTopicPermissions { user, exchange } => {
            let on = exchange.as_ref().map(|exchange| format!("on \"{exchange}\" ")).unwrap_or_default();
            out.banner(format!("Clearing topic permissions {on}for user \"{user}\" in vhost \"{vhost}\" ..."))?;
            let path: Vec<_> = ["topic-permissions", vhost, &user].into_iter().chain(exchange.as_deref()).collect();
            ctl.remove_if_there(&path, format_args!("topic permission {on}for user \"{user}\" in vhost \"{vhost}\""))
        }
    }
}

fn check_user_and_vhost(ctl: &Ctl, user: &str) -> Result {
    ctl.user_named(user, ExitKind::NoUser)?;
    ctl.require_vhost(&ctl.vhost, ExitKind::Unavailable)
}

fn permissions_in_vhost(ctl: &Ctl, kind: &str, patterns: [FieldColumn; 3]) -> Result {
    let rows = ctl.list_in_vhost(&["vhosts", &ctl.vhost, kind])?;
    ctl.out.table(&[&[USER], &patterns[..]].concat(), &rows)
}

fn permissions_of_user(ctl: &Ctl, user: &str, kind: &str) -> Result<Vec<Json>> {
    ctl.user_named(user, ExitKind::Unavailable)?;
    ctl.api()?.get::<Vec<Json>>(&["users", user, kind])
}

fn authenticate(ctl: &Ctl, user: &str, password: &str) -> Result {
    match ctl.api()?.with_password(user.as_bytes(), password.as_bytes()).get::<IgnoredAny>(&["whoami"]) {
        // The API gives this reason only to a user whose password it has accepted.
        Err(CommandFailure { status: Some(401), message, .. }) if message == "Not management user" => {}
        Err(CommandFailure { status: Some(401), .. }) => {
            return Err(ExitKind::Data.because(format!("failed to authenticate user \"{user}\"")));
        }
        reply => _ = reply?,
    }
    ctl.out.line("Success")
}

fn given_or_read(ctl: &Ctl, password: Option<String>) -> Result<String> {
    let line = match password {
        Some(password) => return Ok(password),
        None if io::stdin().is_terminal() => rpassword::prompt_password(PROMPT)?,
        None => {
            ctl.out.banner(PROMPT)?;
            io::stdin().lines().next().transpose()?.unwrap_or_default()
        }
    };
    match line.trim_start_matches('\u{feff}').trim() {
        "" => Err(ExitKind::Data.because("Password is not provided via argument or stdin")),
        password => Ok(password.into()),
    }
}
