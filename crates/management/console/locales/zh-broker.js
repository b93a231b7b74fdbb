// The sentences that the broker writes, in Simplified Chinese. `{}` is any text, and `$1` the first such. The first
// that fits is taken.

const causes = {
  "there is no dead-letter exchange": "队列没有配置死信交换机",
  "the queue went unused for longer than its x-expires": "队列闲置时间超过了 x-expires",
  "it was deleted, or is auto-delete and lost its last consumer or binding":
    "它被删除了，或者它会自动删除，而最后一个消费者或绑定已经离开",
  "its queue was removed while the disk was too full for dead letters":
    "磁盘太满，无法转发死信，而此时它的队列被删除了",
  "its publisher was blocked, and went away before the broker could read it":
    "生产者被阻塞，并在消息被读取之前断开了连接",
  "publish with confirms, and send again what was not confirmed": "请启用发布确认，并重发未被确认的消息",
  "in the last minute the disk of {} took over {} s for one write, and confirms wait for that":
    "最近一分钟内，$1 的磁盘有一次写入耗时超过 $2 秒，发布确认需要等待它完成",
  "check that disk, and what else uses it": "请检查该磁盘，以及还有哪些程序在使用它",
  "it was published on a channel that its client had just closed": "消息发布在客户端刚刚关闭的信道上",
  "the queue is full, and no publisher could be told": "队列已满，且无法通知生产者",
  "the queue is full, and so many were at once that their dead letters did not all fit in memory":
    "队列已满，且同时已满的队列太多，内存放不下它们的全部死信",
  "the dead-letter exchange '{}' does not exist": "死信交换机“$1”不存在",
  "the dead-letter exchange leads to queue '{}', which is full": "死信交换机指向的队列“$1”已满",
  "the dead-letter route is a loop: it leads back to queue '{}'": "死信路由形成了环路，又回到了队列“$1”",
  "the route reaches no queue: it is a loop of exchanges, or its end has just been deleted":
    "路由到达不了任何队列：交换机之间形成了环路，或终点刚被删除",
  "the default exchange has no binding for routing key '{}': no queue has that name":
    "默认交换机无法路由“$1”：没有这个名称的队列",
};

/** The broker joins a title, a way and an ending, and so do these. */
const deadEnds = [
  [", and the alternate exchange '{}' does not exist", "，且备用交换机“$n”不存在"],
  ["", ""],
].flatMap(([ending, chineseEnding]) =>
  [
    [
      "'{}' leads to exchange '{}', which has no binding for routing key '{}'",
      "“$1”转发到的交换机“$2”没有匹配路由键“$3”的绑定",
    ],
    [
      "'{}' has no binding for routing key '{}', nor has its alternate exchange '{}'",
      "“$1”及其备用交换机“$3”都没有匹配路由键“$2”的绑定",
    ],
    ["'{}' has no binding for routing key '{}'", "“$1”没有匹配路由键“$2”的绑定"],
  ].flatMap(([way, chineseWay]) => {
    const translation = chineseWay + chineseEnding.replace("n", String(way.split("{}").length));
    return [
      [`exchange ${way}${ending}`, `交换机${translation}`],
      [`the dead-letter exchange ${way}${ending}`, `死信交换机${translation}`],
    ];
  }),
);

const problems = {
  "its dead-letter exchange '{}' does not exist": "死信交换机“$1”不存在",
  "its dead letters will carry the key '{}', which exchange '{}' routes to no queue":
    "死信的路由键是“$1”，交换机“$2”无法将其路由到任何队列",
  "its dead letters will carry keys like '{}', which exchange '{}' routes to no queue":
    "死信的路由键形如“$1”，交换机“$2”无法将其路由到任何队列",
  "its dead letters will carry the keys that they were published with, which exchange '{}' routes to no queue":
    "死信沿用发布时的路由键，交换机“$1”无法将其路由到任何队列",
  "its dead letters will carry the key '{}', which the default exchange routes to no queue":
    "死信的路由键是“$1”，默认交换机无法将其路由到任何队列",
  "its dead letters will carry {}, which the default exchange routes to no queue":
    "死信沿用发布时的路由键，默认交换机无法将其路由到任何队列",
  "dead letters can go round {} with no consumer rejecting them, and are dropped when they return":
    "死信会沿 $1 循环且不经消费者拒绝，回到起点时将被丢弃",
  "its alternate exchange '{}' does not exist": "备用交换机“$1”不存在",
  "its alternate exchange '{}' has no binding, so what it catches is dropped":
    "备用交换机“$1”没有任何绑定，收到的消息会被丢弃",
  "its alternate exchange '{}' routes only some messages, and drops the rest":
    "备用交换机“$1”只能路由部分消息，其余的会被丢弃",
  "the routes of its dead letters were not all checked, since there are more than the doctor follows":
    "死信路由太多，未能全部检查",
  "the routes of its alternate exchange were not all checked, since there are more than the doctor follows":
    "备用交换机的路由太多，未能全部检查",
  "its unknown arguments were not all checked, since there are more than the doctor follows":
    "未知参数太多，未能全部检查",
  "this user may not read {} of its queues and exchanges, so those were not checked":
    "当前用户无权读取其中 $1 个队列和交换机，因此未检查它们",
  "messages are published to the exchange, but it has no binding and no alternate exchange":
    "有消息发布到该交换机，但它既没有绑定，也没有备用交换机",
  "the queue has no dead-letter exchange, and drops messages that pass its TTL":
    "队列没有死信交换机，超过 TTL 的消息会被丢弃",
  "the queue has no dead-letter exchange, and drops messages that pass its length limit":
    "队列没有死信交换机，超出长度上限的消息会被丢弃",
  "the queue has no dead-letter exchange, and drops messages that pass its delivery limit":
    "队列没有死信交换机，超过投递次数上限的消息会被丢弃",
  "the queue has no dead-letter exchange, and drops messages that pass a quorum queue's default delivery limit of {}":
    "队列没有死信交换机，超过仲裁队列默认投递上限（$1 次）的消息会被丢弃",
  "the queue has no dead-letter exchange, and drops messages that pass {}":
    "队列没有死信交换机，超出任一限制的消息都会被丢弃",
  "the stream keeps every message for ever, so it will fill the disk and block all publishers":
    "该流会永久保留所有消息，最终将占满磁盘并阻塞所有生产者",
  "set max-length-bytes or max-age in a policy for streams, or run `leveret change STREAM --set x-max-age=7D`":
    "在适用于流的策略中设置 max-length-bytes 或 max-age，或运行 `leveret change STREAM --set x-max-age=7D`",
  "the queue has a single active consumer, yet later messages overtake one that waits for a retry":
    "队列只有一个活跃消费者，但后到的消息会超过正在等待重试的消息",
  "if order matters, declare a queue with x-order-by": "如果顺序很重要，请声明带有 x-order-by 的队列",
  "the queue is paused, and delivers nothing": "队列已暂停，不会投递任何消息",
  "the queue is not durable, so a restart loses it with all its messages": "队列未持久化，重启后将连同消息一起丢失",
  "the argument '{}' is unknown here, and has no effect": "无法识别参数“$1”，它不会生效",
  "only one policy applies, and '{}' outranks '{}', which would set {}":
    "只有一个策略会生效：“$1”优先于“$2”，后者设置的 $3 未生效",
  "all of policy '{}' is skipped, as in RabbitMQ, since {} queues lack '{}'":
    "$2 队列不支持“$3”，因此与 RabbitMQ 一样跳过了整个策略“$1”",
  "all of operator policy '{}' is skipped, as in RabbitMQ, since {} queues lack '{}'":
    "$2 队列不支持“$3”，因此与 RabbitMQ 一样跳过了整个运维策略“$1”",
  "a client publishes here without confirms, so it cannot know which messages a failure has lost":
    "有客户端未开启发布确认，发生故障时无法得知丢了哪些消息",
  "consumer '{}' uses auto-ack, so what it has been sent is lost if it fails":
    "消费者“$1”使用自动确认，一旦故障，已发给它的消息就会丢失",
  "one message has been requeued at least {} times, with no wait and no limit":
    "有消息已重新入队至少 $1 次，既没有间隔，也没有次数上限",
};

const fixes = {
  "declare '{}' as a fanout exchange and bind a queue to it, or correct the name":
    "把“$1”声明为 fanout 交换机并为其绑定队列，或更正名称",
  "declare '{}' again as a fanout exchange, and bind a queue to it": "把“$1”重新声明为 fanout 交换机，并为其绑定队列",
  "name a queue that exists, with `leveret change QUEUE --set x-dead-letter-routing-key=NAME`":
    "用 `leveret change QUEUE --set x-dead-letter-routing-key=NAME` 把死信路由键设为已有队列的名称",
  "bind a queue to '{}' for that, or set a dead-letter routing key that is bound":
    "在“$1”上添加对应的绑定，或改用已绑定的死信路由键",
  "send them to a queue outside the loop, or take the TTL or limit off one of these queues with `leveret change`":
    "把死信发往环路之外的队列，或用 `leveret change` 去掉其中一个队列的 TTL 或上限",
  "bind a queue to it, or set alternate-exchange in a policy to a fanout exchange that has a queue":
    "为它绑定队列，或用策略把 alternate-exchange 设为已绑定队列的 fanout 交换机",
  "look through them by hand; `leveret explain` follows one key": "请手动检查；`leveret explain` 可以追踪单个路由键",
  "ask as a user who may read them all": "请使用有权读取全部对象的用户",
  "bind a queue to '{}' with the key '{}'": "用路由键“$2”为“$1”绑定队列",
  "bind a queue to '{}' with no arguments": "为“$1”绑定队列，不带任何参数",
  "give it a dead-letter exchange with `leveret change QUEUE --set x-dead-letter-exchange=NAME`, or set x-lost-and-found to false if this is meant":
    "用 `leveret change QUEUE --set x-dead-letter-exchange=NAME` 配置死信交换机；如果是有意丢弃，请把 x-lost-and-found 设为 false",
  "run `leveret resume QUEUE`": "运行 `leveret resume QUEUE`",
  "give it a dead-letter exchange with `leveret change QUEUE --set x-dead-letter-exchange=NAME`, or set its delivery limit to -1":
    "用 `leveret change QUEUE --set x-dead-letter-exchange=NAME` 配置死信交换机，或把投递次数上限设为 -1",
  "have the application declare it as durable, or as auto-delete if it is temporary, and delete it once it is empty":
    "让应用把它声明为持久化队列（临时队列则声明为自动删除），并在队列清空后删除它",
  "spell it '{}'": "应写作“$1”",
  "set it on a queue": "该参数应设置在队列上",
  "set it on an exchange": "该参数应设置在交换机上",
  "remove it, or check its name": "删除该参数，或检查拼写",
  "if it is meant for this queue, take '{}' out, or add one that applies to {}":
    "如果它本应作用于该队列，请去掉“$1”，或另建一个应用于 $2 的策略",
  "add {} to policy '{}', and apply it to {}": "把 $1 加入策略“$2”，并将其应用于 $3",
  "add {} to policy '{}'": "把 $1 加入策略“$2”",
  "turn on publisher confirms, and wait for them": "开启发布确认，并等待确认结果",
  "acknowledge each message once it has been handled": "改为处理完成后手动确认",
  "use `leveret change` to set a delivery limit with a dead-letter exchange, and x-delayed-retry-type to wait between tries":
    "用 `leveret change` 设置投递次数上限和死信交换机，并用 x-delayed-retry-type 开启重试间隔",
};

const nearMisses = {
  "it would match but for stray white space": "只差在多余的空白字符",
  "it would match but for letter case": "只有大小写不同",
  "a direct exchange takes a wildcard as plain text; only a topic exchange expands it":
    "direct 交换机把通配符当作普通字符，只有 topic 交换机才支持通配",
  "'*' stands for exactly one word; '#', which stands for any number, would match": "* 只匹配一个单词，改用 # 即可匹配",
  "it would match but for the type, letter case or white space of a header": "只差在某个消息头的类型、大小写或空白字符",
  "it would match but for a likely typo": "很可能是拼写错误",
};

const refusals = {
  "invalid arg '{}' for {}: {value_negative,{}}": "$1 不能为负数。",
  "invalid arg '{}' for {}: {value_zero,0}": "$1 至少为 1。",
  "invalid arg '{}' for {}: {value_too_large,{}}": "$1 太大，请改用较小的数。",
  "invalid arg '{}' for {}: {max_value_exceeded,{}}": "$1 太大，请改用较小的数。",
  "invalid arg '{}' for {}: {unacceptable_type,{}}": "$1 的类型不对，请在旁边另选类型。",
  "invalid arg '{}' for {}: \"expected {}, got {}\"": "$1 的类型或大小不对。",
  "invalid arg '{}' for {}: routing_key_but_no_dlx_defined":
    "$1 须与 x-dead-letter-exchange 同时设置。后者留空时，路由键就是队列名称。",
  "invalid arg '{}' for {}: invalid_max_age": "$1 须为数字加单位，如 7D 或 12h。",
  "invalid arg '{}' for {}: invalid_{}": "$1 不接受这个值，请从候选项中选择。",
  "invalid arg '{}' for {}: \"unsupported {}\"": "$1 不接受这个值，请从候选项中选择。",
  "invalid arg '{}' for {}: it is unknown; did you mean '{}'?": "无法识别参数 $1，是否应为 $3？",
  "invalid arg '{}' for {}: it is unknown": "无法识别参数 $1。",
  "invalid arg '{}' for {} of queue type rabbit_{}_queue": "$3 队列不支持 $1，请删除它或改用其他类型。",
  "arg '{}' of {} cannot be changed in place: {}": "$1 无法就地修改。请另建队列，再把消息移过去。",
  "arg '{}' of {} cannot be changed in place while the queue has consumers": "队列有消费者时无法修改 $1。",
  "the change would drop {} from {}, and only {} may go":
    "这项修改现在会丢弃 $1 条消息，多于预览时的 $3 条。请重新预览。",
  "invalid property 'non-durable' for {}": "仲裁队列和流必须持久化。",
  "invalid property 'auto-delete' for {}": "仲裁队列和流不能自动删除。",
  "invalid expiration '{}': {}": "expiration 须为毫秒数，最长十年。",
  "invalid regular expression '{}': {}": "“$1”不是有效的正则表达式：$2",
  "Validation failed\n\nno policy provided\n": "定义为空，请至少添加一项设置。",
  'Validation failed\n\n{"{}": {}} are not recognised policy settings\n': "这类策略不支持 $1，请从候选项中选择。",
  "Validation failed\n\n{} is not a valid {}: expected an integer of at least {}\n": "$2 须为不小于 $3 的整数。",
  "Validation failed\n\n{} is not a valid {}: expected an integer from {} to {}\n": "$2 须为 $3 到 $4 的整数。",
  "Validation failed\n\n{} is not a valid {}: expected one of {}\n": "$2 须为以下之一：$3。",
  "Validation failed\n\n{} is not a valid {}: expected {}\n": "$1 不是 $2 的有效值，请检查类型和写法。",
  "Validation failed\n\n{} is less than {}\n": "$1 不能小于 $2。",
  "{} name '{}' contains reserved prefix 'amq.*'": "以“amq.”开头的名称已被保留，请另选名称。",
  "a {} name is at most 255 bytes long, and this one has {}": "名称最长 255 字节，这个有 $2 字节。",
  "{} PRECONDITION_FAILED - Unable to publish message. Check queue limits.":
    "途经的队列已满，拒绝了该消息。请腾出空间后重新发布。",
  "{} ACCESS_REFUSED - cannot publish to internal exchange {}": "这是内部交换机，请发布到与它绑定的交换机。",
  "{} PRECONDITION_FAILED - user_id property set to {}": "user_id 必须是当前登录的用户名。",
  "{} ACCESS_REFUSED - write access to {}": "当前用户无权向这里发布消息。",
  "payload: not base64: {}": "消息体不是有效的 Base64。",
  "Broker settings disallow editing of operator policies.": "配置文件锁定了运维策略，请联系服务的运维人员修改。",
  "it exists already, and nothing was changed": "已经存在，未添加任何内容。如需修改，请打开它。",
  "it no longer exists, and nothing was changed": "它已被删除，因此未保存任何内容。",
  "there is no user '{}'": "没有用户“$1”。请检查拼写，或先添加该用户。",
  "there is no virtual host '{}'": "没有虚拟主机“$1”。",
  vhost_not_found: "虚拟主机不存在，可能已被删除。",
  exchange_not_found: "交换机不存在，可能已被删除。",
  "Not Found": "对象不存在，可能已被删除或关闭。",
  "no administrator with a password would be left; make another one first":
    "这样就没有任何带密码的管理员了，请先另建一个。",
  'filter: {}: "{}" is not a time such as {}': "“$2”不是有效的时间，请在筛选条件中重新选择。",
  "filter: since is after until": "筛选的开始时间晚于结束时间，请修改其中之一。",
  'filter: json: "{}" is not a JSON pointer{}': "“$1”不是有效的 JSON 路径，请按 /order/id 的形式填写。",
  "filter: json: there may be at most {} pointers": "筛选最多支持 $1 个 JSON 字段，请删除一些。",
  "filter: failure: {}": "此地址未指向任何失败分组，请从列表中重新选择。",
  "filter: {}": "无法解析此地址中的筛选条件，请清除后重新输入。",
  "a later request for the same rewind has taken over{}": "同一回溯已由后来的请求接管。",
  "stopped as asked; {} messages were dealt with before that": "已按要求停止，此前处理了 $1 条消息。",
  "after: {}": "此地址未指向该列表的任何一页。",
  "reason: must be one of {}": "此地址中的原因不存在。",
  "configure access to {} '{}' in vhost '{}' refused for user '{}'": "用户“$4”在虚拟主机“$3”中没有“$2”的配置权限",
  "write access to {} '{}' in vhost '{}' refused for user '{}'": "用户“$4”在虚拟主机“$3”中没有“$2”的写权限",
  "read access to {} '{}' in vhost '{}' refused for user '{}'": "用户“$4”在虚拟主机“$3”中没有“$2”的读权限",
  "access to vhost '{}' refused for user '{}'": "用户“$2”没有虚拟主机“$1”的权限",
  "User not authorised to access virtual host": "没有该虚拟主机的权限",
  "no queue '{}' in vhost '{}'": "虚拟主机“$2”中没有队列“$1”",
  "no exchange '{}' in vhost '{}'": "虚拟主机“$2”中没有交换机“$1”",
  "no message here has the id {}: it has been moved or removed": "该消息已被移走或删除",
};

const alarms = [
  ["disk", "磁盘空间"],
  ["memory", "内存"],
  ["disk & memory", "磁盘空间和内存"],
].flatMap(([resource, chinese]) => {
  const advice = "请腾出空间，或等消费者处理完积压，待概览页的告警解除后重试。";
  return [
    [`messages cannot be moved: low on ${resource}`, `${chinese}不足，无法移动消息。${advice}`],
    [`publishers are blocked: low on ${resource}`, `${chinese}不足，无法发布消息。${advice}`],
  ];
});

const clusterTroubles = {
  "no majority: this node reaches {} of the cluster's {} voters":
    "未达到多数：集群有 $2 个投票成员，本节点只能连通 $1 个",
  "no leader is heard, although this node reaches {} of the cluster's {} voters":
    "集群有 $2 个投票成员，本节点能连通 $1 个，但收不到主节点的消息",
  "this node is not a member of the cluster": "本节点不是集群成员",
  "this node is not in a cluster yet: {}": "本节点尚未加入集群：$1",
  "the broker has not run for long enough to tell": "刚启动，暂时无法判断",
  "this node is stopping": "本节点正在停止",
  "the lead is changing hands": "正在切换主节点",
  "the leader has stepped down, and may have done what was asked": "主节点已卸任，所请求的操作可能已经执行",
  "only {} of the {} voters that would remain are up, which is no majority":
    "剩余的 $2 个投票成员中只有 $1 个在线，达不到多数",
  "the node at {} did not take over in time": "节点 $1 未能及时接任",
  "the node at {} is out: {}": "节点 $1 不在线",
  "it does not answer in time": "未及时应答",
  "Connection refused (os error {})": "连接被拒绝，请检查该节点是否在运行",
  "Connection reset by peer (os error {})": "连接被对方重置",
  "No route to host (os error {})": "无法到达该主机",
  "it belongs to another cluster": "它属于另一个集群",
  "another node has taken its place": "已被另一个节点取代",
};

const shovelTroubles = {
  "the source: ": "来源：",
  "the destination: ": "目标：",
  "cannot connect to the source {}: ": "无法连接来源 $1：",
  "cannot connect to the destination {}: ": "无法连接目标 $1：",
  "the shovel's maker has been deleted; set it again to have it run with your rights":
    "创建此 Shovel 的用户已被删除。重新保存后，它将以你的权限运行",
  "it has refused a message": "拒收了一条消息",
  "its queue has been deleted": "队列已被删除",
  "its queue has been deleted, or may no longer be read": "队列已被删除，或已无权读取",
  "the broker closed the connection without a reason": "对方关闭了连接，且未说明原因",
  "the broker has not answered for {} s": "对方已有 $1 秒没有应答",
  "the answer is not AMQP 0-9-1: {}": "对方的应答不是 AMQP 0-9-1：$1",
  "invalid peer certificate: {}": "对方的证书无效：$1",
  "NOT_FOUND - no queue '{}' in vhost '{}'": "虚拟主机“$2”中没有队列“$1”",
  "NOT_FOUND - no exchange '{}' in vhost '{}'": "虚拟主机“$2”中没有交换机“$1”",
  "ACCESS_REFUSED - Login was refused{}": "登录被拒绝，请检查用户名和密码",
  "ACCESS_REFUSED - {} access to {} '{}' in vhost '{}' refused for user '{}'":
    "用户“$5”对虚拟主机“$4”中的“$3”没有 $1 权限",
  "{}-uri: a URI has the form {}, percent-encoded": "$1-uri 的格式应为 $2，特殊字符须用百分号编码。",
  "{}-uri: a broker's certificate is always verified: name its issuer in cacertfile":
    "$1-uri：对方的证书总会被校验，请用 cacertfile 指定其签发机构。",
  "{}-uri: the URI has a query parameter that is not supported": "$1-uri 含有不支持的查询参数。",
  "only an administrator's shovel may log in as guest: give the URI another user":
    "只有管理员的 Shovel 才能以 guest 登录，请在 URI 中改用其他用户。",
  "only an administrator may name the broker's files in a URI": "只有管理员才能在 URI 中引用服务器上的文件。",
  'user "{}" may not connect to vhost "{}"': "用户“$1”无权连接虚拟主机“$2”。",
  "Cannot specify 'no-ack' and numerical 'delete-after'": "消息立即从来源删除时，src-delete-after 不能是数字。",
};

/** @type {Record<string, string>} */
export const brokerSentences = {
  ...shovelTroubles,
  // Before the causes, one of which would match the start and the end of a longer sentence.
  ...Object.fromEntries(deadEnds),
  ...causes,
  ...problems,
  ...fixes,
  ...nearMisses,
  ...refusals,
  ...Object.fromEntries(alarms),
  ...clusterTroubles,
};
