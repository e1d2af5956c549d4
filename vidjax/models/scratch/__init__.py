"""The networks that train from scratch, which `model.backbone=none` chooses by `model.head`."""

from vidjax.models.backbones import BackboneSpec
from vidjax.models.heads import HeadFactory
from vidjax.models.scratch import drape, motion, vgg_like

NETWORKS: dict[str, tuple[BackboneSpec, HeadFactory]] = {
    "motion": (BackboneSpec(motion.MotionBackbone), motion.MotionHead),
    "drape": (BackboneSpec(drape.DrapeBackbone), drape.DrapeHead),
    "lrcn": (BackboneSpec(vgg_like.Backbone2D), vgg_like.LRCNHead),
    "conv3d": (BackboneSpec(vgg_like.Backbone3D), vgg_like.Conv3DHead),
}
