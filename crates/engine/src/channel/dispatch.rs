//! From a method on an open channel to the code that handles it.

use super::Progress;
use crate::error::{Result, refuse};
use crate::queue::{Requeue, Verdict, Wait};
use crate::{ChannelKey, Engine};
use leveret_wire::Method;
use leveret_wire::method::{
    AccessRequestOk, BasicQos, BasicQosOk, BasicRecover, BasicRecoverAsync, BasicRecoverOk, ChannelFlowOk,
};

impl Engine {
    #[inline]
    pub(crate) fn handle_method(&mut self, key: ChannelKey, method: Method) -> Result<Progress> {
        let negative = |requeue, how| if requeue { Verdict::Requeue(how) } else { Verdict::Reject };
        match method {
            Method::BasicAck(ack) => self.acknowledge(key, ack.delivery_tag, ack.multiple, Verdict::Acknowledge)?,
            Method::BasicNack(nack) => {
                self.acknowledge(key, nack.delivery_tag, nack.multiple, negative(nack.requeue, Requeue::Returned))?
            }
            Method::BasicReject(reject) => {
                self.acknowledge(key, reject.delivery_tag, false, negative(reject.requeue, Requeue::Failed))?
            }
            Method::BasicRecover(BasicRecover { requeue }) => {
                self.recover(key, requeue)?;
                self.reply(key, &BasicRecoverOk {});
            }
            Method::BasicRecoverAsync(BasicRecoverAsync { requeue }) => self.recover(key, requeue)?,
            Method::BasicGet(get) => return self.get(key, get),
            Method::BasicConsume(consume) => self.consume(key, consume)?,
            Method::BasicCancel(cancel) => self.cancel(key, cancel),
            Method::BasicQos(qos) => self.set_prefetch(key, qos)?,

            Method::ConfirmSelect(select) => self.select_confirms(key, select)?,
            Method::TxSelect(_) => self.select_transactions(key)?,
            Method::TxCommit(_) => return self.commit(key),
            Method::TxRollback(_) => self.rollback(key)?,

            Method::ExchangeDeclare(declare) => self.exchange_declare(key, declare)?,
            Method::ExchangeDelete(delete) => self.exchange_delete(key, delete)?,
            Method::ExchangeBind(bind) => self.exchange_bind(key, bind)?,
            Method::ExchangeUnbind(unbind) => self.exchange_unbind(key, unbind)?,
            Method::QueueDeclare(declare) => self.queue_declare(key, declare)?,
            Method::QueueDelete(delete) => self.queue_delete(key, delete)?,
            Method::QueuePurge(purge) => self.queue_purge(key, purge)?,
            Method::QueueBind(bind) => self.queue_bind(key, bind)?,
            Method::QueueUnbind(unbind) => self.queue_unbind(key, unbind)?,

            Method::ChannelOpen(_) => refuse!(ChannelError, "second 'channel.open' seen"),
            Method::ChannelFlow(flow) if flow.active => self.reply(key, &ChannelFlowOk { active: true }),
            Method::ChannelFlow(_) => refuse!(NotImplemented, "active=false"),
            // Clients of AMQP 0-8 ask for a ticket, which nothing ever checks.
            Method::AccessRequest(_) => self.reply(key, &AccessRequestOk { ticket: 1 }),
            _ => refuse!(CommandInvalid, "unimplemented method"),
        }
        Ok(Progress::Done)
    }

    fn recover(&mut self, key: ChannelKey, requeue: bool) -> Result<()> {
        if !requeue {
            refuse!(NotImplemented, "requeue=false");
        }
        self.requeue_unacked(key, Requeue::Returned);
        Ok(())
    }

    fn set_prefetch(&mut self, key: ChannelKey, qos: BasicQos) -> Result<()> {
        if qos.prefetch_size != 0 {
            refuse!(NotImplemented, "prefetch_size!=0 ({})", qos.prefetch_size);
        }
        let channel = &mut self.channels[key];
        if qos.global {
            channel.shared_prefetch = qos.prefetch_count;
        } else {
            // As in RabbitMQ, a prefetch for each consumer ends the shared one.
            (channel.consumer_prefetch, channel.shared_prefetch) = (qos.prefetch_count, 0);
        }
        let waiting = std::mem::take(&mut channel.waiting);
        self.wake_all(waiting, Wait::Channel);
        self.reply(key, &BasicQosOk {});
        Ok(())
    }
}
