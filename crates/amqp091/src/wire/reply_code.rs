//! The codes in `channel.close`, `connection.close` and `basic.return`.

macro_rules! reply_codes {
    ($($code:literal $variant:ident $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[repr(u16)]
        pub enum ReplyCode {
            $($variant = $code,)*
        }

        impl ReplyCode {
            /// The word that starts a reply text.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

reply_codes! {
    312 NoRoute "NO_ROUTE",
    320 ConnectionForced "CONNECTION_FORCED",
    403 AccessRefused "ACCESS_REFUSED",
    404 NotFound "NOT_FOUND",
    405 ResourceLocked "RESOURCE_LOCKED",
    406 PreconditionFailed "PRECONDITION_FAILED",
    501 FrameError "FRAME_ERROR",
    503 CommandInvalid "COMMAND_INVALID",
    504 ChannelError "CHANNEL_ERROR",
    505 UnexpectedFrame "UNEXPECTED_FRAME",
    506 ResourceError "RESOURCE_ERROR",
    530 NotAllowed "NOT_ALLOWED",
    540 NotImplemented "NOT_IMPLEMENTED",
    541 InternalError "INTERNAL_ERROR",
}

impl ReplyCode {
    /// Whether an error with this code ends the whole connection, and not just its channel.
    pub fn closes_connection(self) -> bool {
        self == Self::ConnectionForced || self as u16 >= 500
    }
}
