"""Turning live sensors on and off."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from fedsense.errors import BadInputError
from fedsense_participant.feeds import MqttSettings
from fedsense_participant.web.context import context

routes = Blueprint("sensors", __name__, url_prefix="/sensors")


@routes.get("")
def sensors(**errors: str) -> str:
    return render_template("sensors.html", errors=errors)


@routes.post("/push")
def push() -> ResponseReturnValue:
    try:
        context().participant.home.sensors.enable_push(
            host=request.form["host"], port=request.form["port"]
        )
    except BadInputError as error:
        return sensors(port=str(error))
    return _changed()


@routes.post("/mqtt")
def mqtt() -> ResponseReturnValue:
    try:
        settings = MqttSettings.from_url(request.form["address"])
    except BadInputError as error:
        return sensors(address=str(error))
    password = request.form["password"] or settings.password
    context().participant.home.sensors.enable_mqtt(
        settings.model_copy(update={"password": password})
    )
    return _changed()


@routes.post("/<name>/<any(on, off):position>")
def switch(name: str, position: str) -> ResponseReturnValue:
    context().participant.home.sensors.named(name).switch(enabled=position == "on")
    return _changed()


def _changed() -> ResponseReturnValue:
    context().jobs.refresh()
    return redirect(url_for(".sensors"))
