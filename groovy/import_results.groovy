/*
 * Adds histobridge's results to the open image. Needs QuPath 0.4 or later.
 * For every image, choose Run > Run for project, or:
 *     QuPath script import_results.groovy -p project.qpproj --args /path/to/results --save
 *
 * Nothing is changed or removed. Results are imported once, so deleted objects stay deleted,
 * and an object is left out where an earlier prediction lies.
 */
import java.text.Normalizer
import org.locationtech.jts.index.strtree.STRtree
import qupath.lib.common.ColorTools
import qupath.lib.images.servers.ImageServerBuilder
import qupath.lib.images.servers.ImageServers
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO
import qupath.lib.objects.classes.PathClass

// The folder given to "histobridge segment --out". Write Windows paths as 'C:/results'.
def folder = ''

if (binding.hasVariable('args') && args)
    folder = args[0]
if (!folder || !new File(folder).isDirectory())
    throw new IOException('Set "folder" at the top of this script to the folder of the results.')

def imageData = getCurrentImageData()
def server = imageData.getServer()
def uri = server.getURIs().first()
def path = (uri.getScheme() == 'file' ? uri.getPath() : '').replaceFirst(/(?i)(?<=\.zarr)\/.*/, '')
def slide = new File(path).getName()
def builder = GsonTools.getInstance().toJsonTree(server.getBuilder(), ImageServerBuilder.ServerBuilder).getAsJsonObject()
def settings = builder.toString()
def series = settings.find(/"--series","(\d+)"/) { it[1] } ?: '0'

// The record tells scenes apart by their number, and slides of one name by their folders.
def run = new File(folder, 'run.json')
def recorded = !run.isFile() ? [] : GsonTools.getInstance().fromJson(run.getText('UTF-8'), Map).slides
def backwards = { Normalizer.normalize(it, Normalizer.Form.NFC).toLowerCase().tokenize('/\\').reverse() }
def fileOf = { new File(folder).toPath().toAbsolutePath().resolve(it.path - ~/#${series}$/).normalize().toFile() }
def fits = recorded.findAll { backwards(it.path - ~/#${series}$/)[0] == backwards(slide)[0] }.groupBy {
    [backwards(fileOf(it).getPath()), backwards(path)].transpose().takeWhile { it[0] == it[1] }.size()
}
def own = fits ? fits[fits.keySet().max()] : []
if (own.size() > 1 || (own && fileOf(own[0]).isFile() && fileOf(own[0]).length() != new File(path).length())) {
    println "Skipped ${slide}: the results are of another slide of this name, or of several"
    return
}
def stem = own ? own[0].name : slide.replaceFirst(/(?i)(\.ome)?\.[^.]+$/, '')
def file = new File(folder, stem + '.geojson')
if (!file.isFile()) {
    println "Skipped ${slide}: there is no ${file}"
    return
}
def firstLine = file.withReader('UTF-8') { it.readLine() } ?: ''
def header = GsonTools.getInstance().fromJson(firstLine.find(/"histobridge":(\{.*\}),"features":/) { it[1] } ?: '{}', Map)

// Results count pixels from the corner of the scanned area, as QuPath does unless it is told not to.
def isSlide = builder.get('builderType').getAsString() in ['uri', 'pyramidize'] &&
    !(settings.contains('--no-crop') && header.origin?.any())
def isScene = own && own[0].path.endsWith('#' + series)
if (isSlide && !isScene && (settings.contains('BioFormatsServerBuilder') || slide =~ /(?i)\.tiff?$/)) {
    // The slide is the file's largest image. The scans of an SCN or CZI file are one slide together.
    def support = ImageServers.getAllImageSupports(uri).find { it.getProviderClass().getSimpleName() == 'BioFormatsServerBuilder' }
    def images = support?.getBuilders()?.collect { it.build().withCloseable { it.getMetadata() } } ?: []
    def isCoarser = { double side, double than -> side > 2 * than && !Double.isNaN(side + than) }
    def scans = images.count { !isCoarser(it.getPixelWidthMicrons(), server.getOriginalMetadata().getPixelWidthMicrons()) }
    isSlide = images.every { (long) it.getWidth() * it.getHeight() <= (long) server.getWidth() * server.getHeight() } &&
        !(scans > 1 && slide =~ /(?i)\.(scn|czi)$/)
}
if (!isSlide) {
    println "Skipped ${slide}: this entry shows another image or view than the results do"
    return
}

// The model's classes, and the one with which reviewers mark what they have checked.
def classes = ((header.classes ?: [:]) + [Reviewed: [0, 0, 0]]).collect { name, rgb ->
    PathClass.fromString(name, ColorTools.packRGB(*rgb*.intValue()))
}
def project = getProject()
if (project && !project.getPathClasses().containsAll(classes)) {
    def defaults = ['TUMOR', 'STROMA', 'IMMUNE_CELLS', 'NECROSIS', 'OTHER', 'REGION', 'IGNORE', 'POSITIVE', 'NEGATIVE']
    def listed = project.getPathClasses() ?: defaults.collect { PathClass.StandardPathClasses."$it" }
    project.setPathClasses((listed + classes).unique())
    project.syncChanges()
}
// The window has a list of its own, which replaces the project's when that is closed.
if (PathIO.classLoader.getResource('qupath/lib/gui/QuPathGUI.class')) {
    def offered = Class.forName('qupath.lib.gui.QuPathGUI').getInstance()?.getAvailablePathClasses()
    if (offered != null)
        Class.forName('javafx.application.Platform').runLater { offered.addAll(classes.findAll { !offered.contains(it) }) }
}

def record = 'histobridge imported ' + UUID.nameUUIDFromBytes(file.bytes)
if (imageData.getProperty(record)) {
    println "Skipped ${slide}: it has had these results"
    return
}

def hierarchy = imageData.getHierarchy()
def existing = hierarchy.getFlattenedObjectList(null).findAll { it.hasROI() }
def ids = existing.collect { it.getID() } as Set
def earlier = new STRtree()
for (object in existing.findAll { it.getID().toString().startsWith('b21d6e00') }) {
    def outline = object.getROI().getGeometry()
    earlier.insert(outline.getEnvelopeInternal(), outline)
}
def results = PathIO.readObjects(file)
def added = results.findAll { object ->
    def outline = object.getROI().getGeometry()
    def covered = earlier.query(outline.getEnvelopeInternal()).sum(0) { it.intersection(outline).getArea() }
    !ids.contains(object.getID()) && covered <= outline.getArea() / 2
}
// QuPath computes an annotation's area itself, under the same name.
added.findAll { it.isAnnotation() }.each { it.getMeasurements().remove('Area \u00b5m^2') }
hierarchy.addObjects(added)
imageData.setProperty(record, file.getName())
println "Added ${added.size()} of ${results.size()} objects to ${slide}"
