"""Lets the embedded broker serve agents that speak MQTT 3.1.1, as the protocol allows.

The broker thinks in MQTT 5's packets. This turns them into the older ones and back, with amqtt.
"""

from typing import Any

import mqtt5
from amqtt import mqtt
from amqtt.adapters import BufferReader
from amqtt.errors import AMQTTError, CodecError, MQTTError, NoDataError
from amqtt.mqtt import connack

_QOS = (mqtt5.QoS.AT_MOST_ONCE, mqtt5.QoS.AT_LEAST_ONCE, mqtt5.QoS.EXACTLY_ONCE)
_NOT_SUBSCRIBED = 0x80


async def read(data: bytearray) -> "mqtt5.Packet":
    """Raises ValueError for a packet that an agent may not send."""
    try:
        reader = BufferReader(bytes(data))
        header = await mqtt.MQTTFixedHeader.from_stream(reader)
        if header is None:
            raise ValueError("a packet has no header")
        return _newer(await mqtt.packet_class(header).from_stream(reader, header))
    except (AMQTTError, CodecError, MQTTError, NoDataError, LookupError) as error:
        raise ValueError(str(error)) from None


def _newer(packet: Any) -> "mqtt5.Packet":
    header, payload = packet.variable_header, packet.payload
    match packet:
        case mqtt.PublishPacket():
            topic, qos = header.topic_name, _QOS[packet.qos]
            frame = bytes(payload.data)
            return mqtt5.PublishPacket(topic, frame, qos=qos, packet_id=header.packet_id)
        case mqtt.ConnectPacket():
            last_words = bytes(payload.will_message or b"")
            will = mqtt5.Will(payload.will_topic, payload=last_words) if header.will_flag else None
            password = (payload.password or "").encode()
            return mqtt5.ConnectPacket("", username=payload.username, password=password, will=will)
        case mqtt.PubrelPacket():
            return mqtt5.PubRelPacket(header.packet_id)
        case mqtt.SubscribePacket():
            filters = [mqtt5.TopicFilter(topic) for topic, _ in payload.topics]
            return mqtt5.SubscribePacket(header.packet_id, filters)
        case mqtt.UnsubscribePacket():
            return mqtt5.UnsubscribePacket(header.packet_id, payload.topics)
        case mqtt.PingReqPacket():
            return mqtt5.PingReqPacket()
        case mqtt.DisconnectPacket():
            return mqtt5.DisconnectPacket()
    raise ValueError(f"an agent sent a {type(packet).__name__}")


def write(packet: "mqtt5.Packet") -> bytes:
    return bytes(_older(packet).to_bytes())


def _older(packet: "mqtt5.Packet") -> Any:
    match packet:
        case mqtt5.PublishPacket():
            return mqtt.PublishPacket.build(packet.topic, packet.payload, None, False, 0, False)
        case mqtt5.ConnAckPacket():
            refused = int(packet.reason_code)
            code = connack.NOT_AUTHORIZED if refused else connack.CONNECTION_ACCEPTED
            return mqtt.ConnackPacket.build(0, code)
        case mqtt5.PubAckPacket():
            return mqtt.PubackPacket.build(packet.packet_id)
        case mqtt5.PubRecPacket():
            return mqtt.PubrecPacket.build(packet.packet_id)
        case mqtt5.PubCompPacket():
            return mqtt.PubcompPacket.build(packet.packet_id)
        case mqtt5.SubAckPacket():
            codes = [_NOT_SUBSCRIBED if int(code) else 0 for code in packet.reason_codes]
            return mqtt.SubackPacket.build(packet.packet_id, codes)
        case mqtt5.UnsubAckPacket():
            return mqtt.UnsubackPacket.build(packet.packet_id)
        case mqtt5.PingRespPacket():
            return mqtt.PingRespPacket.build()
    raise TypeError(f"the broker never sends a {type(packet).__name__}")
