"""moto's EC2, behind a layer that adds what it lacks: client tokens, errors and late visibility."""

from base64 import b64decode
from urllib.parse import parse_qsl, urlencode
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from botocore.awsrequest import AWSRequest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.botocore_stubber import BotocoreStubber
from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import StateReason

from support.fake_cloud import FakeCloud

REGION = "us-east-1"
# moto routes by this name. The request is handed to it in this process, and is never sent.
_MOTO_URL = f"https://ec2.{REGION}.amazonaws.com/"
_CALLS = {"RunInstances": "launch", "DescribeInstances": "list", "TerminateInstances": "terminate"}
_XML = {"Content-Type": "text/xml"}


class FakeEc2(FakeCloud):
    """moto's state is global, so use one at a time. `errors` says how each trouble is put."""

    driver = "ec2"
    flavor = "m5.large"

    def __init__(self, folder):
        self.backend = ec2_backends[DEFAULT_ACCOUNT_ID][REGION]
        super().__init__()
        self.options = {"region": REGION, "image": next(iter(self.backend.amis)), "endpoint": self.url}
        self.environment = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(folder / "no-aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-aws-credentials"),
            "BOTO_CONFIG": str(folder / "no-boto-config"),
        }

    def reset(self):
        super().reset()
        self.backend.reservations.clear()
        self._launches = {}
        self.errors = {
            "at_capacity": (500, "InsufficientInstanceCapacity", "There is not enough capacity."),
            "at_quota": (400, "InstanceLimitExceeded", "Your quota allows for 0 more instances."),
            "throttled": (503, "RequestLimitExceeded", "Request limit exceeded."),
            "refused": (403, "UnauthorizedOperation", "You are not authorized to perform this operation."),
            "server_error": (500, "InternalError", "An internal error has occurred."),
        }

    def running(self):
        return {instance.id for instance in self.backend.all_instances() if instance.state != "terminated"}

    def add_machine(self, tags):
        form = {"Action": "RunInstances", "ImageId": self.options["image"], "MinCount": 1, "MaxCount": 1}
        external_id = _instance_id(self._moto(form))
        self.backend.create_tags([external_id], tags)
        return external_id

    def crash(self, external_id):
        self.backend.stop_instances([external_id])

    def reclaim(self, external_id):
        self.end(external_id, "Server.SpotInstanceTermination")

    def end(self, external_id, code):
        self.backend.terminate_instances([external_id])
        self.backend.get_instance(external_id).state_reason = StateReason(f"{code}: It was ended.", code)

    def user_data(self, external_id):
        (form,) = (form for form, reply in self._launches.values() if _instance_id(reply) == external_id)
        return b64decode(form["UserData"]).decode()

    def answer(self, method, path, headers, body):
        form = dict(parse_qsl(body.decode(), keep_blank_values=True))
        if (call := _CALLS.get(form["Action"])) is None:
            return self._moto(form)
        perform = getattr(self, f"_{call}")
        return self.troubled(call, lambda: perform(form), lambda trouble: _error(*self.errors[trouble]))

    def _launch(self, form):
        self.last_launch = form
        token = form["ClientToken"]
        if len(token) > 64 or not token.isascii():
            return _error(400, "InvalidParameterValue", "The client token is not valid.")
        key = token, form.get("SubnetId"), form.get("Placement.AvailabilityZone")
        if key not in self._launches:
            if (reply := self._moto(form))[0] != 200:
                return reply
            self._launches[key] = form, reply
            self.note_created(_instance_id(reply))
        first, reply = self._launches[key]
        return reply if first == form else _error(400, "IdempotentParameterMismatch", "The arguments differ.")

    def _list(self, form):
        status, headers, text = self._moto({**form, "MaxResults": self.page_size})
        root = ElementTree.fromstring(text)
        for reservations in root.findall("{*}reservationSet"):
            for reservation in list(reservations):
                if reservation.findtext(".//{*}instanceId") in self.hidden:
                    reservations.remove(reservation)
        return status, headers, ElementTree.tostring(root, encoding="unicode")

    def _terminate(self, form):
        if form["InstanceId.1"] in self.hidden:
            return _error(400, "InvalidInstanceID.NotFound", "The instance does not exist.")
        return self._moto(form)

    def _moto(self, form):
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        request = AWSRequest("POST", _MOTO_URL, headers, urlencode({"Version": "2016-11-15", **form}))
        status, _, body = BotocoreStubber().process_request(request.prepare())
        return status, _XML, body if isinstance(body, str) else body.decode()


def _instance_id(reply):
    return ElementTree.fromstring(reply[2]).findtext(".//{*}instanceId")


def _error(status, code, message):
    error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    return status, _XML, f"<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>"
