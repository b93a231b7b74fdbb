//! The metrics that have a series for each protocol.

use super::objects::Figures;
use super::text::{MetricsText, labels};
use leveret_broker::inspect::Overview;
use leveret_broker::traffic::{Group, Intake, Tally, Traffic};
use leveret_server::PROTOCOLS;

const SIZES: &str = "rabbitmq_message_size_bytes";

struct Series {
    labels: String,
    publishers: u64,
    consumers: u64,
    traffic: Traffic,
    intake: Intake,
}

type Family = (&'static str, fn(&Series) -> u64, &'static str);

const FAMILIES: [Family; 16] = [
    ("publishers", |it| it.publishers, "Open channels that have published"),
    ("consumers", |it| it.consumers, "Consumers"),
    ("messages_received_total", |it| it.traffic.publish, "Messages published"),
    ("messages_received_confirm_total", |it| it.intake.to_confirm, "Messages published in confirm mode"),
    ("messages_routed_total", |it| it.intake.routed, "Copies of published messages routed to queues"),
    ("messages_confirmed_total", |it| it.traffic.confirm, "Messages confirmed"),
    ("messages_unroutable_dropped_total", |it| it.traffic.drop_unroutable, "Unroutable messages dropped"),
    ("messages_unroutable_returned_total", |it| it.traffic.return_unroutable, "Unroutable messages returned"),
    ("messages_delivered_total", |it| it.traffic.deliver_get(), "Deliveries of every kind"),
    ("messages_delivered_consume_manual_ack_total", |it| it.traffic.deliver, "Deliveries that need an ack"),
    ("messages_delivered_consume_auto_ack_total", |it| it.traffic.deliver_no_ack, "Deliveries that need no ack"),
    ("messages_delivered_get_manual_ack_total", |it| it.traffic.get, "Gets that need an ack"),
    ("messages_delivered_get_auto_ack_total", |it| it.traffic.get_no_ack, "Gets that need no ack"),
    ("messages_get_empty_total", |it| it.traffic.get_empty, "Gets that found nothing"),
    ("messages_redelivered_total", |it| it.traffic.redeliver, "Redeliveries"),
    ("messages_acknowledged_total", |it| it.traffic.ack, "Acknowledgements"),
];

pub fn write(text: &mut MetricsText, overview: &Overview, channels: &[Figures]) {
    let all = Vec::from_iter(PROTOCOLS.iter().enumerate().map(|(index, protocol)| {
        let Tally { traffic, intake } = overview.groups.get(index).copied().unwrap_or_default();
        let own = channels.iter().filter(|channel| channel.group == Group(index));
        Series {
            labels: labels(&[("protocol", protocol.label())]),
            publishers: own.clone().filter(|channel| channel.traffic.publish > 0).count() as u64,
            consumers: own.map(|channel| channel.consumers).sum(),
            traffic,
            intake,
        }
    }));
    for (name, value, help) in FAMILIES {
        let name = &format!("rabbitmq_global_{name}");
        text.head(name, help);
        all.iter().for_each(|series| text.sample(name, &series.labels, value(series)));
    }
    text.histogram_head(SIZES, "Published bodies");
    for Series { labels, intake, .. } in &all {
        text.histogram(SIZES, labels, &Intake::SIZES.map(|it| it as f64), &intake.by_size, intake.body_bytes as f64);
    }
}
