"""Upload of generated media to an S3-compatible bucket, such as MinIO."""

from msgspec import Struct
lazy from botocore.config import Config
lazy from botocore.exceptions import BotoCoreError, ClientError
lazy from botocore.session import Session

from workbench.config.schema import MAX_LINK_LIFETIME_S, STORAGE_SECRET_VARIABLE, MediaSettings
from workbench.core.errors import ConfigError, ToolError
from workbench.core.extras import require_extra
from workbench.core.redaction import mask_credentials, register_credential
from workbench.core.text import generate_id, truncate_line
from workbench.packs.media.jobs import MediaResult
from workbench.providers.vendors import read_first_variable


class S3Bucket(Struct, frozen=True):
    name: str
    endpoint: str | None
    region: str
    link_lifetime_s: int

    @property
    def description(self) -> str:
        return f"the bucket {self.name} at {self.endpoint or 'Amazon S3'}"

    def upload_media(self, file_name: str, media: MediaResult) -> str:
        """Upload `media` as `file_name` under a unique prefix, and return a presigned download URL."""
        config = Config(
            signature_version="s3v4",
            s3={"addressing_style": "path" if self.endpoint else "virtual"},
            connect_timeout=10,
            retries={"total_max_attempts": 2},
            request_checksum_calculation="when_required",  # Other S3 servers reject Amazon's newer checksums.
        )
        object_location = {"Bucket": self.name, "Key": f"{generate_id()}/{file_name}"}
        try:
            client = Session().create_client("s3", self.region, config=config, **self._get_credentials())
            client.put_object(**object_location, Body=media.data, ContentType=media.media_type)
            return str(client.generate_presigned_url("get_object", object_location, self.link_lifetime_s))
        except (BotoCoreError, ClientError, ValueError) as error:
            raise ToolError(truncate_line(mask_credentials(str(error)), 300)) from None

    def _get_credentials(self) -> dict[str, str]:
        """Return client arguments with the MinIO keys for a custom endpoint, or {} for Amazon S3.

        Amazon's default credential chain must never be used for another server.
        """
        if not self.endpoint:
            return {}
        register_credential(secret := read_first_variable([STORAGE_SECRET_VARIABLE]))
        if not (secret and (name := _read_minio_variable("ACCESS_KEY"))):
            raise ToolError(f"There are no storage credentials. Set MINIO_ACCESS_KEY and {STORAGE_SECRET_VARIABLE}.")
        return {"endpoint_url": self.endpoint, "aws_access_key_id": name, "aws_secret_access_key": secret}


def resolve_bucket(settings: MediaSettings) -> S3Bucket | None:
    """Return the bucket from the `MINIO_*` variables, or else from `settings`, or None if neither sets one."""
    if not (name := _read_minio_variable("BUCKET") or settings.s3_bucket):
        return None
    require_extra("media", "botocore")
    endpoint = _read_minio_variable("ENDPOINT") or settings.s3_endpoint
    if endpoint and "://" not in endpoint:
        endpoint = (
            f"{'http' if _read_minio_variable('SECURE').lower() in ('0', 'false', 'no') else 'https'}://{endpoint}"
        )
    if not endpoint and _read_minio_variable("BUCKET"):
        raise ConfigError("MINIO_BUCKET is set, so MINIO_ENDPOINT must be too.")
    seconds = _read_minio_variable("PRESIGNED_URL_EXPIRES_IN") or str(settings.s3_link_s)
    if not (seconds.isdecimal() and 1 <= int(seconds) <= MAX_LINK_LIFETIME_S):
        raise ConfigError(f"MINIO_PRESIGNED_URL_EXPIRES_IN must be a number of seconds, up to {MAX_LINK_LIFETIME_S}.")
    return S3Bucket(name, endpoint, _read_minio_variable("REGION") or settings.s3_region, int(seconds))


def _read_minio_variable(name: str) -> str:
    return read_first_variable([f"MINIO_{name}"])
