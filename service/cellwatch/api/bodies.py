"""Reading a request's body within a limit."""

from starlette.requests import ClientDisconnect, Request

from cellwatch.errors import InputError, LimitError


async def read_limited(request: Request, limit_bytes: int) -> bytes:
    """Refuses as soon as the declared length, or the bytes so far, pass the limit."""
    declared = request.headers.get("content-length", "")
    chunks, size = [], 0
    if not (declared.isdecimal() and int(declared) > limit_bytes):
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                if (size := size + len(chunk)) > limit_bytes:
                    break
            else:
                return b"".join(chunks)
        except ClientDisconnect:
            raise InputError("The connection closed before the whole body had come.") from None
    raise LimitError(f"Expected a body of at most {limit_bytes:,} bytes. Send less at a time, or raise the limit.")
