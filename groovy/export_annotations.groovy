/*
 * Writes the annotations of every image in the project as GeoJSON. Needs QuPath 0.4 or later.
 * Save the open image, then choose Run > Run (not "Run for project").
 *
 * Each run makes a new folder, annotations-1, annotations-2 and so on, in the project's folder.
 * Files are named after the slides, which is how histobridge pairs them.
 */
import qupath.lib.common.GeneralTools
import qupath.lib.images.servers.ImageServerBuilder
import qupath.lib.images.servers.ImageServers
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO

def project = getProject()
if (project == null)
    throw new IllegalStateException('Open a project first.')

def home = project.getPath().getParent().toFile()
def folder = new File(home, 'annotations-' + (1..9999).find { !new File(home, "annotations-${it}").exists() })
folder.mkdirs()

// Whether every other image of the file is much coarser, as a macro is.
def isOnlyScan(URI slide, String series) {
    def images
    try {
        images = ImageServers.getImageSupport(slide, '--classname', 'BioFormatsServerBuilder').getBuilders()
    } catch (IOException missing) {
        return series == '0'
    }
    def sides = images.collectEntries { image ->
        [image.getArgs()[1], image.build().withCloseable { it.getPixelCalibration().getPixelWidthMicrons() }]
    }
    def own = sides.remove(series)
    return own != null && sides.values().every { !it.isNaN() && it > 2 * own }
}

for (entry in project.getImageList().findAll { it.hasImageData() }) {
    // GeoJSON does not say which view its coordinates belong to.
    def builder = GsonTools.getInstance().toJsonTree(entry.getServerBuilder(), ImageServerBuilder.ServerBuilder).getAsJsonObject()
    if (!(builder.get('builderType').getAsString() in ['uri', 'pyramidize']) || builder.toString().contains('--no-crop')) {
        println "Skipped ${entry.getImageName()}: it is a view of a slide. Use 'histobridge convert' on the project."
        continue
    }
    def slide = entry.getServerBuilder().getURIs().first()
    def name = slide.getScheme() == 'file' ? slide.getPath().replaceFirst(/(?i)(?<=\.zarr)\/.*/, '').tokenize('/').last() : entry.getImageName()
    def stem = GeneralTools.stripInvalidFilenameChars(name.replaceFirst(/(?i)(\.ome)?\.[^.]+$/, ''))
    def series = builder.toString().find(/"--series","(\d+)"/) { it[1] }
    if (series && !isOnlyScan(slide, series)) {
        if (name =~ /(?i)\.(scn|czi)$/) {
            println "Skipped ${entry.getImageName()}: it is one part of a slide. Use 'histobridge convert' on the project."
            continue
        }
        stem += '.series-' + series
    }
    def file = new File(folder, stem + '.geojson')
    if (file.exists())
        file = new File(folder, "${stem}.entry-${entry.getID()}.geojson")
    def annotations = entry.readHierarchy().getAnnotationObjects()
    PathIO.exportObjectsAsGeoJSON(file, annotations, PathIO.GeoJsonExportOptions.FEATURE_COLLECTION)
    println "Wrote ${file} (${annotations.size()} annotations)"
}
